package decide

import (
	"testing"
	"time"
)

func TestACapitalMInAPermitsTTLIsAMinute(t *testing.T) {
	if ttl, problem := permitTTL("1M"); problem != nil || ttl != time.Minute {
		t.Errorf("the ttl is %s, with the problem %v", ttl, problem)
	}
}
