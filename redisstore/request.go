package redisstore

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/redis/go-redis/v9"

	"github.com/sluice/sluice/internal/driver"
	"github.com/sluice/sluice/internal/meter"
)

// The script's first argument, all little-endian:
//
//	has a clock u8, time f64
//	for each claim: key u16, policy u16, verb u8, more u8, times u16, n f64, time f64
//
// Keys and policies count from 1. More is set if the next claim is of the same
// call, and times is the number of equal calls in a row.
const (
	clockBytes = 1 + 8
	claimBytes = 2 + 2 + 1 + 1 + 2 + 8 + 8
)

var (
	le = binary.LittleEndian

	errWrongType = fmt.Errorf("%w: its Redis key is not a string", meter.ErrUnreadable)
	errEmpty     = fmt.Errorf("%w: bad length", meter.ErrUnreadable)
	errBadReply  = errors.New("the reply is not that of Sluice's script")
)

// request is one call of the script.
type request struct {
	ledger *driver.Ledger
	args   []any
	// sendSource is set once the server has said that it lacks the script.
	sendSource bool
}

// clock is a reading of the caller's clock, if there is one.
type clock struct {
	set    bool
	micros int64
}

func readClock(batch driver.Batch) (clock, error) {
	if batch.Clock == nil {
		return clock{}, nil
	}
	now := batch.Clock()
	if micros := now.UnixMicro(); max(micros, -micros) <= meter.MaxInstant-meter.MaxPeriod {
		return clock{set: true, micros: micros}, nil
	}
	return clock{}, fmt.Errorf("the Clock reads the year %d, which a bucket cannot store", now.Year())
}

func newRequest(calls []*driver.Call, prefix string, now clock) *request {
	ledger := driver.NewLedger(calls)
	args := append(make([]any, 0, len(ledger.Keys)+6), "evalsha", batchScript().hash, len(ledger.Keys))
	for _, key := range ledger.Keys {
		args = append(args, prefix+key)
	}

	policies := make([]*meter.Policy, 0, 4)
	claims := appendNumber(append(make([]byte, 0, clockBytes+len(calls)*claimBytes), flag(now.set)), now.micros)
	for len(calls) > 0 {
		call, times := calls[0], 1
		for times < len(calls) && repeats(call, calls[times]) {
			times++
		}
		for i := range call.Claims {
			c := &call.Claims[i]
			p := slices.Index(policies, c.Profile.Policy)
			if p < 0 {
				p, policies = len(policies), append(policies, c.Profile.Policy)
			}
			claims = le.AppendUint16(le.AppendUint16(claims, uint16(ledger.Index(call.Keys[i])+1)), uint16(p+1))
			claims = le.AppendUint16(append(claims, byte(c.Op.Verb), flag(i+1 < len(call.Claims))), uint16(times))
			claims = appendNumber(appendNumber(claims, c.Op.N), c.Op.Time)
		}
		calls = calls[times:]
	}

	args = append(args, claims)
	for _, p := range policies {
		args = append(args, p.Header(), shapeOf(p))
	}
	return &request{ledger: ledger, args: args}
}

// repeats reports whether two calls are the same single operation, as on a hot key.
func repeats(a, b *driver.Call) bool {
	return len(a.Claims) == 1 && len(b.Claims) == 1 && a.Keys[0] == b.Keys[0] &&
		a.Claims[0].Op == b.Claims[0].Op && a.Claims[0].Profile.Policy == b.Claims[0].Profile.Policy
}

// shapeOf packs the parts of a policy that its header leaves out.
func shapeOf(p *meter.Policy) []byte {
	shape := append(make([]byte, 0, 1+9*len(p.Limits)), byte(p.OnChange))
	for i := range p.Limits {
		shape = append(le.AppendUint64(shape, uint64(p.Limits[i].Initial)), flag(p.Limits[i].Prorate))
	}
	return shape
}

func appendNumber(out []byte, n int64) []byte {
	return le.AppendUint64(out, math.Float64bits(float64(n)))
}

func flag(set bool) byte {
	if set {
		return 1
	}
	return 0
}

// sentOnce is a command that go-redis does not send again after a network
// error, when it may have run. Redirections are still followed.
type sentOnce struct{ *redis.Cmd }

func (sentOnce) NoRetry() bool { return true }

func (r *request) command(ctx context.Context) sentOnce {
	args := r.args
	if r.sendSource {
		args = append([]any{"eval", batchScript().source}, args[2:]...)
	}
	return sentOnce{redis.NewCmd(ctx, args...)}
}

// needsSource reports that cmd did not run because the server lacks the script,
// and has the request's next command carry it.
func (r *request) needsSource(cmd sentOnce) bool {
	if cmd.Err() == nil || r.sendSource {
		return false
	}
	r.sendSource = redis.HasErrorPrefix(cmd.Err(), "NOSCRIPT")
	return r.sendSource
}

// settle gives the calls their outcomes, by running them in Go on the bytes and
// at the time that the script ran them on.
func (r *request) settle(cmd sentOnce) error {
	if err := cmd.Err(); err != nil {
		return r.withoutKeys(err)
	}
	rows := r.ledger.Rows
	reply, _ := cmd.Val().([]any)
	if len(reply) != len(rows)+1 {
		return errBadReply
	}
	now, timed := reply[len(rows)].(int64)
	if !timed {
		return errBadReply
	}
	for i := range rows {
		switch prior := reply[i].(type) {
		case nil:
		case string:
			if rows[i].Stored = []byte(prior); prior == "" {
				rows[i].Err = errEmpty
			}
		default:
			rows[i].Err = errWrongType
		}
	}
	r.ledger.Run(now)
	return nil
}
