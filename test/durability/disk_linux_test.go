package durability

import (
	"fmt"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"
)

// A bound on the size of a process's files fails its writes as a full disk does, and needs no mount.
func TestAFullDiskIsReportedAndLosesNothing(t *testing.T) {
	t.Parallel()
	const keys = 3000
	s := newService(t)
	g := serve(t, s.under("1/month")+"store: {max_keys: 100}")
	check(t, unix.Prlimit(g.ID(), unix.RLIMIT_FSIZE, &unix.Rlimit{Cur: 64 << 10, Max: unix.RLIM_INFINITY}, nil))
	spend := func(want int64) {
		t.Helper()
		each(keys, func(i int) { g.Get(fmt.Sprint("/", i)) })
		expect(t, "admitted", s.served.Swap(0), want)
	}
	spend(keys)
	awaitLog(t, g, "cannot write the store's file")
	expect(t, "errors are counted", g.Metric("sluice_store_file_errors_total") > 0, true)
	spend(0)
	expectIn(t, g.Admin("GET", "/v1/stats", nil, nil), `"file_failing":true`)

	check(t, unix.Prlimit(g.ID(), unix.RLIMIT_FSIZE, &unix.Rlimit{Cur: unix.RLIM_INFINITY, Max: unix.RLIM_INFINITY}, nil))
	awaitLog(t, g, "is written again")
	g.Restart(syscall.SIGKILL)
	spend(0)
}
