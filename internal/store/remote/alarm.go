package remote

import (
	"math"
	"sync/atomic"
	"time"
)

// notDue is later than any uptime, and leaves room to add one.
const notDue = time.Duration(math.MaxInt64 / 2)

// alarm ends the waits on a node that last too long. A timer for each call would cost a tenth of a decision.
// The node's lock guards it, except for reading at.
type alarm struct {
	timer *time.Timer
	// at is the uptime for which the timer is set, or notDue.
	at atomic.Int64
	// sent has a copy of each runner's batch, until that lands.
	sent [2][]*Call
}

// dueAfter returns the uptime at which a wait that begins now is over.
func (r *Remote) dueAfter(patience time.Duration) time.Duration {
	return r.Local.Uptime() + min(patience, notDue)
}

// alarmBy is for a caller who has queued a call. The alarm is nearly always set for an older one.
func (n *node) alarmBy(call *Call) {
	if int64(call.due) < n.alarm.at.Load() && call.timed() {
		n.mu.Lock()
		defer n.mu.Unlock()
		n.setAlarm(call.due)
	}
}

func (n *node) setAlarm(due time.Duration) {
	if int64(due) < n.alarm.at.Load() {
		n.alarm.at.Store(int64(due))
		if wait := due - n.remote.Local.Uptime(); n.alarm.timer == nil {
			n.alarm.timer = time.AfterFunc(wait, n.ring)
		} else {
			n.alarm.timer.Reset(wait)
		}
	}
}

// ring also ends the waits that are nearly over, or an overloaded node would do little but ring.
func (n *node) ring() {
	n.mu.Lock()
	defer n.mu.Unlock()
	// A call that the intake gets from here on sets the alarm itself.
	n.alarm.at.Store(int64(notDue))
	n.catchUp()
	soon, next := n.remote.dueAfter(n.remote.silenceStep()/4), notDue
	for _, calls := range [...][]*Call{n.queue, n.spare, n.alarm.sent[0], n.alarm.sent[1]} {
		for _, call := range calls {
			switch {
			case !call.timed():
			case call.due > soon:
				next = min(next, call.due)
			case call.spare:
				call.answer(errNoRoom)
			default:
				call.answer(n.remote.overloaded)
			}
		}
	}
	n.setAlarm(next)
}
