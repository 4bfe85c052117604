package pgstore

import (
	"testing"
	"time"

	"github.com/sluice/sluice/internal/store/remote"
)

func TestOnlySlowAnswersLengthenTheDefaultTimeout(t *testing.T) {
	b := &backend{timeout: defaultTimeout}
	after := func(answers int, each, want time.Duration) {
		t.Helper()
		for range answers {
			b.distance.measure(each)
		}
		if got := b.LeastTimeout(); got != want {
			t.Errorf("after %d answers in %v each, the timeout is %v, want %v", answers, each, got, want)
		}
	}
	after(0, 0, remote.DistantTimeout)
	after(1, time.Millisecond, defaultTimeout)
	after(7, 140*time.Millisecond, defaultTimeout)
	after(1, 140*time.Millisecond, remote.DistantTimeout)
	b.distance.fixed = true
	after(1, 140*time.Millisecond, defaultTimeout)
}
