package redisstore

import (
	"io"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sluice/sluice/internal/store/remote"
)

func TestOnlyAServerThatAlwaysAnswersSlowlyGetsALongerTimeout(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var d distance
		for i, step := range []struct {
			takes time.Duration
			err   error
			want  time.Duration
		}{
			{time.Second, io.EOF, 0},
			{140 * time.Millisecond, nil, remote.DistantTimeout},
			{time.Millisecond, io.EOF, remote.DistantTimeout},
			{time.Millisecond, nil, 0},
			{time.Second, nil, 0},
		} {
			_ = d.timed(func() error {
				time.Sleep(step.takes)
				return step.err
			})
			if got := d.LeastTimeout(); got != step.want {
				t.Errorf("after step %d the least timeout is %v, want %v", i, got, step.want)
			}
		}
	})
}
