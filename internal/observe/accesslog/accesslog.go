// Package accesslog writes a line of JSON for each request.
package accesslog

import (
	"cmp"
	"context"
	"encoding/json"
	"io"
	"time"

	"github.com/sluice/sluice/internal/engine"
	"github.com/sluice/sluice/internal/identity"
	"github.com/sluice/sluice/internal/money"
	"github.com/sluice/sluice/internal/request"
	"github.com/sluice/sluice/internal/usage"
)

const (
	timeLayout = "2006-01-02T15:04:05.000000Z07:00"
	// maxFieldBytes keeps one client's long lines from crowding out everyone else's.
	maxFieldBytes = 2048
)

// line is a format that sluice replay reads. It has no query, which may hold secrets.
type line struct {
	Time       string            `json:"time"`
	Msg        string            `json:"msg"`
	Client     string            `json:"client"`
	Method     string            `json:"method"`
	Host       string            `json:"host"`
	Path       string            `json:"path"`
	Status     int               `json:"status"`
	DurationMS float64           `json:"duration_ms"`
	Route      string            `json:"route"`
	Outcome    engine.Outcome    `json:"outcome"`
	Rule       string            `json:"rule,omitempty"`
	Key        string            `json:"key,omitempty"`
	User       string            `json:"user,omitempty"`
	Tenant     string            `json:"tenant,omitempty"`
	APIKey     string            `json:"api_key,omitempty"`
	Plan       string            `json:"plan,omitempty"`
	Costs      map[string]int64  `json:"costs,omitempty"`
	Units      map[string]string `json:"units,omitempty"`
	Model      string            `json:"model,omitempty"`
	Usage      map[string]int64  `json:"usage,omitempty"`
	TraceID    string            `json:"trace_id,omitempty"`
}

// Log is the access log of one configuration.
type Log struct {
	out io.Writer
	// identifier names the callers that no rule asked about, so that replay can try
	// rules that would. It is the log's own, so that logging changes no metric.
	identifier *identity.Identifier
	conceal    func(key string) string
}

// New returns a log, which owns identifier from now on. conceal hides the hashes in a key.
func New(out io.Writer, identifier *identity.Identifier, conceal func(key string) string) *Log {
	return &Log{out, identifier, conceal}
}

// Close ends the log's background work. Requests that are under way can still be logged.
func (l *Log) Close() { l.identifier.Close() }

// Entry is a request that has ended.
type Entry struct {
	Started time.Time
	Caller  *request.Caller
	Path    string
	Status  int
	Route   string
	Verdict engine.Verdict
	// Admission has the final costs, and Used what a language model has reported.
	Admission *engine.Admission
	Used      *usage.Part
	// TraceID is empty if tracing is off.
	TraceID string
}

// Write logs a request.
func (l *Log) Write(e Entry) {
	elapsed, caller := time.Since(e.Started), e.Caller
	var who request.Identity
	if caller.Identified() {
		who = *caller.Identity()
	} else {
		who = l.identifier.Identify(ended{caller.Request})
	}
	logged := line{
		Time: e.Started.UTC().Format(timeLayout), Msg: "request",
		Method: clip(caller.Method()), Host: clip(caller.Host()), Path: clip(e.Path), Status: e.Status, DurationMS: float64(elapsed.Microseconds()) / 1000,
		Route: e.Route, Outcome: cmp.Or(e.Verdict.Outcome, engine.Invalid), Rule: e.Verdict.Rule, Key: clip(l.conceal(e.Verdict.Key)),
		User: who.User, Tenant: who.Tenant, APIKey: who.APIKey, Plan: who.Plan, Model: clip(e.Used.Model), TraceID: e.TraceID,
	}
	logged.addCosts(&e)
	if client := caller.Address(); client.IsValid() {
		logged.Client = client.String()
	}
	text, _ := json.Marshal(logged)        // strings and finite numbers always encode
	_, _ = l.out.Write(append(text, '\n')) // the writer counts what it loses
}

func (l *line) addCosts(e *Entry) {
	for rule, cost := range e.Admission.Costs {
		if put(&l.Costs, rule.Name, cost); rule.Money {
			put(&l.Units, rule.Name, money.Unit)
		}
	}
	for class, n := range e.Used.Counts[:usage.Request] {
		if n > 0 {
			put(&l.Usage, usage.ClassNames[class], n)
		}
	}
}

func put[T any](into *map[string]T, name string, value T) {
	if *into == nil {
		*into = map[string]T{}
	}
	(*into)[name] = value
}

func clip(text string) string { return text[:min(len(text), maxFieldBytes)] }

// ended is a request whose context has ended, so that identifying it waits for no JWKS.
type ended struct{ request.Request }

func (ended) Context() context.Context {
	ctx, end := context.WithCancel(context.Background())
	end()
	return ctx
}
