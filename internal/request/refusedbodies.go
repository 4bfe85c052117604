package request

import (
	"context"
	"net/http"
	"sync"
	"time"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/internal/payload"
)

const (
	// cheapBodyBytes is the decoded size up to which a body takes little work.
	cheapBodyBytes    = 16 << 10
	maxRefusedSenders = 100_000
)

// refusedBytes is what one client may send of decoded bodies that are then refused, and so spend no tokens.
var refusedBytes, _ = sluice.NewPolicy(sluice.Limit{Capacity: 8 << 20, Tokens: 1 << 20, Period: time.Second}) // a constant limit is valid

// refusedBodies bounds the work that a client gets for nothing. It is charged afterwards, so that a client whose
// requests are admitted never meets it.
type refusedBodies struct{ limiter func() *sluice.Limiter }

func newRefusedBodies() refusedBodies {
	return refusedBodies{sync.OnceValue(func() *sluice.Limiter {
		store, _ := sluice.NewMemoryStore(sluice.StoreConfig{MaxKeys: maxRefusedSenders})                   // the config is valid
		limiter, _ := sluice.NewLimiter(sluice.Config{Name: "refused", Policy: refusedBytes, Store: store}) // so is this
		return limiter
	})}
}

// check returns a fault if a sender must wait before a large body is decoded.
func (r refusedBodies) check(sender string) error {
	if d, _ := r.limiter().Peek(context.Background(), sender, 1); !d.Allowed() { // memory does not fail
		return &payload.Fault{Status: http.StatusTooManyRequests, Detail: "too many of this client's large bodies have been refused", Wait: d.RetryAfter()}
	}
	return nil
}

// ChargeRefusal counts the work that reading the body has taken against its sender. Call it if the request is refused.
func (h *HTTP) ChargeRefusal() {
	if b := h.body; b != nil && b.work > cheapBodyBytes {
		_, _ = b.memory.Pool.refused.limiter().Charge(context.Background(), b.sender, b.work) // memory does not fail
	}
}

// sender names the caller by a credential that has been checked by now, or else by its address. Customers
// behind one address then do not answer for each other.
func (c *Caller) sender() string {
	if id := &c.identity; id.APIKey != "" || id.User != "" {
		return id.APIKey + "\x00" + id.Provider + "\x00" + id.User
	}
	return c.Network().String()
}
