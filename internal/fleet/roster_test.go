package fleet

import (
	"testing"
	"time"
)

func TestACensusFollowsTheFleet(t *testing.T) {
	store, now := emptyStore(), noon
	a, b, c := NewCensus(store, "a"), NewCensus(store, "b"), NewCensus(store, "c")
	poll := func(what string, times, want int, running ...*Census) {
		t.Helper()
		var size int
		for range times {
			now = now.Add(PollInterval)
			for i, census := range running {
				counted, err := census.Count(t.Context(), now)
				if check(t, err); i == 0 {
					size = counted
				}
			}
		}
		if size != want {
			t.Errorf("%s: counted %d, want %d", what, size, want)
		}
	}
	poll("at the start", 2, 3, a, b, c)
	now = now.Add(time.Hour)
	poll("as an outage ends", 1, 3, a, b, c)
	clear(store.values)
	poll("on an empty store", 1, 3, a, b, c)
	check(t, c.Leave(t.Context(), now))
	poll("after one has left", 5, 2, a, b)
	poll("soon after one was killed", 30, 2, a)
	poll("later", 30, 1, a)
}
