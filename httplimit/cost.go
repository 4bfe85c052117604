package httplimit

import (
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"strings"

	"github.com/sluice/sluice/internal/meter"
	"github.com/sluice/sluice/internal/web"
)

// Cost is how many tokens a request spends: at least 1. The zero Cost is 1.
type Cost struct {
	fixed int64
	read  func(*caller) (int64, error)
	err   error
}

// FixedCost is n tokens for every request.
func FixedCost(n int64) Cost {
	if n < 1 || n > meter.MaxTokens {
		return Cost{err: fmt.Errorf("cost must be from 1 to 10^15, not %d", n)}
	}
	return Cost{fixed: n}
}

// CostFunc is what fn returns. Its error is sent to the client, with status 400.
func CostFunc(fn func(*http.Request) (int64, error)) Cost {
	if fn == nil {
		return Cost{err: errors.New("CostFunc needs a function")}
	}
	return Cost{read: func(c *caller) (int64, error) { return fn(c.request) }}
}

// HeaderCost is the whole number in a request header. A request without one gets 400.
func HeaderCost(name string) Cost {
	if !web.IsToken(name) {
		return Cost{err: fmt.Errorf("%q is not a header name", name)}
	}
	return CostFunc(func(r *http.Request) (int64, error) {
		if n, ok := tokenCount(r.Header.Values(name)); ok {
			return n, nil
		}
		return 0, fmt.Errorf("the header %s must give this request's cost, as one whole number up to 10^15", name)
	})
}

func tokenCount(values []string) (int64, bool) {
	if len(values) != 1 {
		return 0, false
	}
	n, err := strconv.ParseInt(strings.TrimSpace(values[0]), 10, 64)
	return n, err == nil && n >= 0 && n <= meter.MaxTokens
}

// of returns a request's cost. A preflight has no body or headers to read one from.
func (c *Cost) of(who *caller, preflight bool) (int64, error) {
	if c.read == nil || preflight {
		return max(1, c.fixed), nil
	}
	n, err := c.read(who)
	if err == nil && n > meter.MaxTokens {
		err = errors.New("the cost is over 10^15")
	}
	return max(1, n), err
}
