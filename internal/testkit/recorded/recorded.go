// Package recorded replays recorded bucket operations, and checks each result.
package recorded

import (
	"bytes"
	"embed"
	"encoding/json"
	"errors"
	"io"
	"io/fs"
	"os"
	"testing"
	"time"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/internal/testkit/fakeclock"
)

//go:embed testdata/*.jsonl
var embedded embed.FS

// Subject is one bucket under test. *sluice.Bucket is one.
type Subject interface {
	Take(n int64) (sluice.Decision, error)
	Peek(n int64) (sluice.Decision, error)
	TakeUpTo(n int64) (sluice.Decision, error)
	Reserve(n int64, maxWait time.Duration) (sluice.Decision, error)
	Charge(n int64) (sluice.Decision, error)
	Refund(n int64) (sluice.Decision, error)
	Credit(n int64) (sluice.Decision, error)
	Reset() (sluice.Decision, error)
	SetPolicy(policy sluice.Policy) error
}

type trace struct {
	Name   string  `json:"name"`
	Limits []limit `json:"limits"`
	Steps  []step  `json:"steps"`
}

type limit struct {
	Name        string        `json:"name"`
	Capacity    int64         `json:"capacity"`
	Tokens      int64         `json:"tokens"`
	Period      int64         `json:"period_us"`
	Refill      sluice.Refill `json:"refill"`
	FirstRefill *int64        `json:"first_refill_us"`
	Initial     *int64        `json:"initial"`
	Prorate     bool          `json:"prorate"`
}

type step struct {
	At       int64   `json:"at_us"`
	Op       string  `json:"op"`
	N        int64   `json:"n"`
	MaxWait  int64   `json:"max_wait_us"`
	Limits   []limit `json:"limits"`
	OnChange string  `json:"on_change"`

	OK        *bool  `json:"ok"`
	Taken     *int64 `json:"taken"`
	Wait      *int64 `json:"wait_us"`
	Available *int64 `json:"available"`
	Full      *int64 `json:"full_us"`
}

var onChanges = map[string]sluice.OnChange{
	"": sluice.Proportional, "proportional": sluice.Proportional,
	"as_is": sluice.AsIs, "additive": sluice.Additive, "reset": sluice.Reset,
}

// Run replays every trace on a new Subject that reads the given clock.
func Run(t *testing.T, clock *fakeclock.Clock, open func(*testing.T, sluice.Policy) Subject) {
	t.Helper()
	for _, tr := range load(t) {
		t.Run(tr.Name, func(t *testing.T) {
			clock.Set(time.UnixMicro(tr.Steps[0].At))
			subject := open(t, policyOf(t, tr.Limits))
			for i, s := range tr.Steps {
				clock.Set(time.UnixMicro(s.At))
				d, err := s.apply(t, subject, uint32(i+1))
				if err != nil || d.Degraded() {
					t.Fatalf("step %d (%s): %v", i, s.Op, errors.Join(err, d.Cause()))
				}
				if s.check(t, d); t.Failed() {
					t.Fatalf("at step %d (%s %d)", i, s.Op, s.N)
				}
			}
		})
	}
}

func load(t *testing.T) (traces []trace) {
	t.Helper()
	folder, pattern := fs.FS(embedded), "testdata/*.jsonl"
	if dir := os.Getenv("SLUICE_TRACES"); dir != "" {
		folder, pattern = os.DirFS(dir), "*.jsonl"
	}
	names, _ := fs.Glob(folder, pattern) // the pattern is valid
	for _, name := range names {
		data, err := fs.ReadFile(folder, name)
		if err != nil {
			t.Fatal(err)
		}
		for decoder := json.NewDecoder(bytes.NewReader(data)); ; {
			var tr trace
			if err := decoder.Decode(&tr); errors.Is(err, io.EOF) {
				break
			} else if err != nil || len(tr.Steps) == 0 {
				t.Fatalf("%s: trace %q has no steps or is unreadable: %v", name, tr.Name, err)
			}
			traces = append(traces, tr)
		}
	}
	if len(traces) == 0 {
		t.Fatalf("no traces in SLUICE_TRACES=%q", os.Getenv("SLUICE_TRACES"))
	}
	return traces
}

func policyOf(t *testing.T, limits []limit) sluice.Policy {
	t.Helper()
	converted := make([]sluice.Limit, len(limits))
	for i, l := range limits {
		converted[i] = sluice.Limit{
			Name: l.Name, Capacity: l.Capacity, Tokens: l.Tokens, Period: time.Duration(l.Period) * time.Microsecond,
			Refill: l.Refill, Initial: l.Initial, Prorate: l.Prorate,
		}
		if l.FirstRefill != nil {
			converted[i].FirstRefill = time.UnixMicro(*l.FirstRefill)
		}
	}
	policy, err := sluice.NewPolicy(converted...)
	if err != nil {
		t.Fatal(err)
	}
	return policy
}

// apply gives a change a version. The traces know nothing of replicas that could undo one.
func (s step) apply(t *testing.T, subject Subject, version uint32) (sluice.Decision, error) {
	t.Helper()
	switch s.Op {
	case "take":
		return subject.Take(s.N)
	case "peek":
		return subject.Peek(s.N)
	case "take_up_to":
		return subject.TakeUpTo(s.N)
	case "reserve":
		return subject.Reserve(s.N, time.Duration(s.MaxWait)*time.Microsecond)
	case "charge":
		return subject.Charge(s.N)
	case "refund":
		return subject.Refund(s.N)
	case "credit":
		return subject.Credit(s.N)
	case "reset":
		return subject.Reset()
	case "change":
		how, known := onChanges[s.OnChange]
		if !known {
			return sluice.Decision{}, errors.New("unknown on_change " + s.OnChange)
		}
		if err := subject.SetPolicy(policyOf(t, s.Limits).WithOnChange(how).WithVersion(version)); err != nil {
			return sluice.Decision{}, err
		}
		return subject.Peek(0)
	default:
		return sluice.Decision{}, errors.New("unknown op")
	}
}

func (s step) check(t *testing.T, d sluice.Decision) {
	t.Helper()
	expect(t, "ok", d.Allowed(), s.OK)
	expect(t, "taken", d.Taken(), s.Taken)
	expect(t, "wait_us", microsOrNever(d.RetryAfter()+d.Delay()), s.Wait)
	expect(t, "available", d.Remaining(), s.Available)
	expect(t, "full_us", microsOrNever(d.ResetAfter()), s.Full)
}

func microsOrNever(d time.Duration) int64 {
	if d == 1<<63-1 {
		return -1
	}
	return d.Microseconds()
}

func expect[T comparable](t *testing.T, field string, got T, want *T) {
	t.Helper()
	if want != nil && got != *want {
		t.Errorf("%s = %v, want %v", field, got, *want)
	}
}
