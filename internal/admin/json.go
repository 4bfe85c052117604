package admin

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"reflect"
	"strings"

	"github.com/sluice/sluice/internal/web"
)

const maxBodyBytes = 1 << 20

// Problem is the API's error, an RFC 9457 document.
type Problem struct {
	Type   string `json:"type"`
	Title  string `json:"title"`
	Status int    `json:"status"`
	Detail string `json:"detail"`
	// Plans are those to choose from, when a call must name one.
	Plans []string `json:"plans,omitempty"`
}

func (p *Problem) Error() string { return p.Detail }

func problemf(status int, format string, args ...any) *Problem {
	return &Problem{Type: "about:blank", Title: http.StatusText(status), Status: status, Detail: fmt.Sprintf(format, args...)}
}

// call is a request to the API, with its body read.
type call struct {
	*http.Request
	body []byte
}

func asJSON(answer func(call) (any, *Problem)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		var value any
		body, problem := readBody(w, r)
		if problem == nil {
			value, problem = answer(call{r, body})
		}
		status, contentType := http.StatusOK, "application/json"
		if problem != nil {
			value, status, contentType = problem, problem.Status, "application/problem+json"
		}
		text, _ := json.Marshal(value) // the answers hold nothing that cannot be encoded
		web.WriteBody(w, status, contentType, append(text, '\n'))
	}
}

func readBody(w http.ResponseWriter, r *http.Request) ([]byte, *Problem) {
	body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, maxBodyBytes))
	if _, tooLarge := errors.AsType[*http.MaxBytesError](err); tooLarge {
		return nil, problemf(http.StatusRequestEntityTooLarge, "the body is over 1 MiB")
	} else if err != nil {
		return nil, problemf(http.StatusBadRequest, "the body could not be read")
	}
	return body, nil
}

// decode reads the body strictly.
func (c call) decode(into any) *Problem {
	decoder := json.NewDecoder(bytes.NewReader(c.body))
	decoder.DisallowUnknownFields()
	err := decoder.Decode(into)
	if err == nil && len(bytes.TrimSpace(c.body[decoder.InputOffset():])) > 0 {
		err = errors.New("more follows the object")
	}
	wrong, isWrongType := errors.AsType[*json.UnmarshalTypeError](err)
	switch {
	case err == nil:
		return nil
	case errors.Is(err, io.EOF) || isWrongType && wrong.Field == "":
		return problemf(http.StatusBadRequest, "the body must be a JSON object")
	case isWrongType && wrong.Type.Kind() == reflect.Int64:
		return problemf(http.StatusBadRequest, "%s must be a whole number from 1 to 10^15, not the %.40s", wrong.Field, wrong.Value)
	case isWrongType:
		return problemf(http.StatusBadRequest, "%s must be a %s", wrong.Field, wrong.Type)
	default:
		return problemf(http.StatusBadRequest, "the body is not valid: %.200s", strings.TrimPrefix(err.Error(), "json: "))
	}
}
