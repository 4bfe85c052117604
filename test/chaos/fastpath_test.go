package chaos

import (
	"strings"
	"syscall"
	"testing"
)

// quit ends a gateway, and returns the stacks of its goroutines. They are
// the only way to tell from outside which of its two paths serves a client.
func (g *gateway) quit(t *testing.T) (stacks string) {
	before := len(g.Output())
	g.Signal(syscall.SIGQUIT)
	g.ExitCode(t)
	return g.Output()[before:]
}

func servesOnTheFastPath(stacks string) bool {
	return strings.Contains(stacks, "created by github.com/sluice/sluice/internal/fastpath.")
}

// A connection that net/http keeps to an upstream has goroutines, and one of Sluice's own pool has none.
func forwardsWithNetHTTP(stacks string) bool {
	return strings.Contains(stacks, "created by net/http.(*Transport)")
}

// auditPaths ends the gateways, and checks that the load's open connections were on the path that each was to test.
func (r *run) auditPaths() {
	for _, g := range r.fleet.gateways {
		stacks := g.quit(r.T)
		if fast, standard := servesOnTheFastPath(stacks), forwardsWithNetHTTP(stacks); fast != g.fastPath || standard {
			r.Errorf("%s has fast_path: %t, but served on the fast path: %t, and forwarded with net/http: %t", g.addr, g.fastPath, fast, standard)
		}
	}
}
