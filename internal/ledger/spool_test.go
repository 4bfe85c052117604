package ledger

import (
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/sluice/sluice/internal/spool"
)

// failToWrite posts a request of each key, and has the spool get them.
func (r replica) failToWrite(keys int) {
	for key := range keys {
		r.post(r.account(fmt.Sprint("user:", key)), 1)
	}
	ended, cancel := context.WithCancel(r.Context())
	cancel()
	expect(r.T, "the write fails", r.Flush(ended) != nil, true)
	r.check(r.Spool.Save(r.unsentLines))
}

func TestASpoolAddsWhatItsReplicaDidNotWrite(t *testing.T) {
	for name, beforeTheKill := range map[string]func(replica){
		"nothing": func(replica) {},
		"one batch": func(r replica) {
			r.check(r.write(r.Context(), func(s session) error { _, err := r.apply(s, r.unconfirmed); return err }))
		},
		"both batches": func(r replica) {
			kept := r.Spool
			r.Spool = nil
			r.flush()
			r.Spool = kept
		},
	} {
		t.Run(name, func(t *testing.T) {
			s, folder := newSite(t, newFile(t)), spool.Folder(t.TempDir())
			killed, heir := s.replica(), s.replica()
			killed.Spool, heir.Spool = folder.File("usage"), folder.File("usage")
			killed.failToWrite(2)
			killed.failToWrite(3)
			beforeTheKill(killed)
			killed.Spool.Close()
			s.check(heir.adoptUsage(t.Context()))
			heir.shows("", "key used", "user:0 2", "user:1 2", "user:2 1")
		})
	}
}

func TestOnlyABatchThatIsLateIsSpooled(t *testing.T) {
	r := newSite(t, newFile(t)).replica()
	r.post(r.account("user:0"), 1)
	r.cut()
	for _, age := range []time.Duration{-time.Hour, lateAfter} {
		r.cutAt = time.Now().Add(-age)
		r.Spool = spool.Folder(t.TempDir()).File("usage")
		r.check(r.spoolIfLate(t.Context()))
		expect(t, "there is a file", r.Spool.Exists(), age > 0)
	}
	r.flush()
	expect(t, "there is a file after the write", r.Spool.Exists(), false)
}
