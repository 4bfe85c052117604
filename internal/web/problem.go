// Package web holds the HTTP plumbing that the middleware and the doors share.
package web

import (
	"encoding/json"
	"net/http"
)

// Problem is an RFC 9457 problem document.
type Problem struct {
	Type       string   `json:"type"`
	Title      string   `json:"title"`
	Status     int      `json:"status"`
	Detail     string   `json:"detail"`
	Scope      string   `json:"scope,omitempty"`
	RetryAfter int64    `json:"retry_after,omitempty"`
	Violated   []string `json:"violated-policies,omitempty"`
}

// Write sends p, with its Type and Title filled in.
func (p Problem) Write(w http.ResponseWriter) {
	if p.Type == "" {
		p.Type = "about:blank"
	}
	if p.Title = http.StatusText(p.Status); p.Title == "" {
		p.Title = "Request Refused"
	}
	body, _ := json.Marshal(p) // strings and integers always encode
	WriteBody(w, p.Status, "application/problem+json", append(body, '\n'))
}

// Error sends a problem that has only a status and a cause.
func Error(w http.ResponseWriter, status int, detail string) {
	Problem{Status: status, Detail: detail}.Write(w)
}

// WriteBody sends a whole response.
func WriteBody(w http.ResponseWriter, status int, contentType string, body []byte) {
	h := w.Header()
	// net/http adds the length. Set here, it would be a refusal's ninth header, at which a map grows.
	h["Content-Type"] = []string{contentType}
	delete(h, "Content-Length")
	w.WriteHeader(status)
	_, _ = w.Write(body) // a client that has gone needs no answer
}
