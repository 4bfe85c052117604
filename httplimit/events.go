package httplimit

import (
	"net/http"
	"time"

	"github.com/sluice/sluice"
)

// Outcome is what became of a request.
type Outcome string

// The outcomes.
const (
	Allowed     Outcome = "allowed"
	Limited     Outcome = "limited"
	MissingKey  Outcome = "missing_key"
	Unavailable Outcome = "unavailable"
	// Invalid is a request whose cost is unreadable or whose key is ambiguous.
	Invalid Outcome = "invalid"
)

// RequestEvent reports the verdict on a request, before it is held or answered.
type RequestEvent struct {
	_ [0]func()

	Request *http.Request
	Outcome Outcome
	// Rule is the one that refused the request, if any, and Key is its key.
	Rule, Key string
	// Elapsed is the time that the take-all took, or 0 if there was none.
	Elapsed time.Duration
}

// RuleEvent reports one rule's decision. When a request is refused, the rules
// that would have admitted it report nothing. A shadow rule on a shared store
// reports from another goroutine, possibly after the request has ended.
type RuleEvent struct {
	_ [0]func()

	// Route is the request's Pattern.
	Route, Rule, Key string
	// Plan is set if one of the rule's Plans applied.
	Plan   string
	Shadow bool
	// Granted says that a burst grant paid, and Decision is of its balance.
	Granted  bool
	Decision sluice.Decision
}
