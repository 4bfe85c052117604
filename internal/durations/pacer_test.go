package durations

import (
	"testing"
	"testing/synctest"
	"time"
)

func TestAPacerAllowsOneMessageInTenSeconds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var pacer LogPacer
		for second := range 25 {
			if got, want := pacer.Due(), second%10 == 0; got != want {
				t.Errorf("after %d s a message is due: %t, want %t", second, got, want)
			}
			time.Sleep(time.Second)
		}
	})
}

func TestAClockThatIsSetBackDoesNotSilenceAPacer(t *testing.T) {
	var pacer LogPacer
	pacer.last.Store(time.Now().Add(time.Hour).UnixNano())
	if !pacer.Due() {
		t.Error("no message is due")
	}
}
