package remote

import (
	"errors"
	"log/slog"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sluice/sluice/internal/store/claim"
)

func TestLesserFailuresAreLoggedOnceAMinute(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var log strings.Builder
		r := New(nil, Config{Local: claim.NewClock(nil), Logger: slog.New(slog.NewTextHandler(&log, nil))})
		for second := range 130 {
			r.warn(errors.New("a key is blocked"))
			if got, want := strings.Count(log.String(), "a key is blocked"), 1+second/60; got != want {
				t.Fatalf("after %d s the log has %d warnings, want %d", second, got, want)
			}
			time.Sleep(time.Second)
		}
	})
}
