package gateway

import (
	"cmp"
	"context"
	"encoding/json"
	"log"
	"net/http"
	"time"

	"github.com/sluice/sluice/httplimit"
	"github.com/sluice/sluice/internal/config"
	"github.com/sluice/sluice/internal/identity"
	"github.com/sluice/sluice/internal/route"
	"github.com/sluice/sluice/internal/router"
	"github.com/sluice/sluice/internal/web"
)

const accessTimeLayout = "2006-01-02T15:04:05.000000Z07:00"

// accessLine is a format that sluice replay reads. It has no query, which may hold secrets.
type accessLine struct {
	Time       string            `json:"time"`
	Msg        string            `json:"msg"`
	Client     string            `json:"client"`
	Method     string            `json:"method"`
	Host       string            `json:"host"`
	Path       string            `json:"path"`
	Status     int               `json:"status"`
	DurationMS float64           `json:"duration_ms"`
	Route      string            `json:"route"`
	Outcome    httplimit.Outcome `json:"outcome"`
	Rule       string            `json:"rule,omitempty"`
	Key        string            `json:"key,omitempty"`
	User       string            `json:"user,omitempty"`
	Tenant     string            `json:"tenant,omitempty"`
	APIKey     string            `json:"api_key,omitempty"`
	Plan       string            `json:"plan,omitempty"`
}

// accessLog writes a line for each request of one generation.
type accessLog struct {
	out     *log.Logger
	proxies httplimit.Proxies
	// identifier names the callers that no rule asked about, so that replay can try
	// rules that would. It is the log's own, so that logging changes no metric.
	identifier *identity.Identifier
}

// accessRecord is what the log learns of a request on its way.
type accessRecord struct {
	start    time.Time
	verdict  httplimit.RequestEvent
	identity *httplimit.Identity
}

func (g *Gateway) newAccessLog(cfg *config.Config, shared *identity.Identifier) *accessLog {
	l := &accessLog{out: g.accessOut, proxies: cfg.Proxies, identifier: identity.New(cfg.Identity, shared, g.logger, nil)}
	l.proxies.Header = http.CanonicalHeaderKey(l.proxies.Header)
	return l
}

// recording returns hooks that also fill in the record of a request that has one.
func recording(inner router.Hooks) router.Hooks {
	hooks := inner
	hooks.Identify = func(r *http.Request) httplimit.Identity {
		who := inner.Identify(r)
		if e := exchangeOf(r.Context()); e != nil {
			e.record.identity = &who
		}
		return who
	}
	hooks.ObserveRequest = func(event httplimit.RequestEvent) {
		inner.ObserveRequest(event)
		if e := exchangeOf(event.Request.Context()); e != nil {
			e.record.verdict = event
		}
	}
	return hooks
}

func (l *accessLog) write(r *http.Request, e *exchange) {
	record, who := e.record, e.record.identity
	elapsed := time.Since(record.start)
	if who == nil {
		// An ended context does not wait for a JWKS.
		ended, end := context.WithCancel(r.Context())
		end()
		who = new(l.identifier.Identify(r.WithContext(ended)))
	}
	line := accessLine{
		Time: record.start.UTC().Format(accessTimeLayout), Msg: "request",
		Method: r.Method, Host: r.Host, Path: route.RawPath(r.URL), Status: e.status, DurationMS: float64(elapsed.Microseconds()) / 1000,
		Route: e.routeName(), Outcome: cmp.Or(record.verdict.Outcome, httplimit.Invalid), Rule: record.verdict.Rule, Key: record.verdict.Key,
		User: who.User, Tenant: who.Tenant, APIKey: who.APIKey, Plan: who.Plan,
	}
	if client := web.ClientAddr(r, l.proxies.Trusted, l.proxies.Header); client.IsValid() {
		line.Client = client.String()
	}
	text, _ := json.Marshal(line) // strings and finite numbers always encode
	l.out.Printf("%s", text)
}
