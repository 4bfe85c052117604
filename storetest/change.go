package storetest

import (
	"fmt"
	"time"

	"github.com/sluice/sluice"
)

var changes = []scenario{
	{"a balance carries over as OnChange says", func(w *world) {
		for how, want := range map[sluice.OnChange]int64{sluice.Proportional: 80, sluice.AsIs: 40, sluice.Additive: 140, sluice.Reset: 200} {
			old := w.bucket(parse("100/min"))
			w.must(old.Delete())
			w.must(old.Take(60))
			changed := w.bucket(parse("200/min").WithOnChange(how))
			w.must(changed.Peek(0)).leaves(want)
			w.must(old.Inspect()).leaves(40)
			w.must(changed.Take(1)).leaves(want - 1)
			w.must(old.Inspect()).leaves(want - 1)
		}
	}},
	{"alternating replicas keep the share that is left", func(w *world) {
		older, newer := w.bucket(parse("5/min")), w.bucket(parse("10/min"))
		w.must(older.Take(2)).leaves(3)
		for range 10 {
			w.must(newer.Peek(0)).leaves(6)
			w.must(older.Peek(0)).leaves(3)
		}
		w.must(newer.Take(1)).leaves(5)
		w.must(older.Peek(0)).leaves(2)
		w.must(newer.Peek(0)).leaves(5)
	}},
	{"a lower version uses the stored policy", func(w *world) {
		older, newer := w.bucket(parse("5/min")), w.bucket(parse("100/h", "50/s").WithVersion(1).WithOnChange(sluice.Reset))
		w.must(older.Take(5))
		w.must(newer.Take(1)).leaves(49)
		w.must(older.Take(9)).admits(0).leaves(40)
		w.must(newer.Take(1)).leaves(39)
		w.must(w.bucket(parse("5/min").WithVersion(2)).Take(1)).leaves(4)
	}},
	{"reordering limits or raising only the version is no change", func(w *world) {
		w.must(w.bucket(parse("100/min", "10/s")).Credit(5)).leaves(15)
		w.must(w.bucket(parse("10/s", "100/min").WithOnChange(sluice.Reset)).Take(1)).leaves(14)
		w.must(w.bucket(parse("10/s", "100/min").WithOnChange(sluice.Reset).WithVersion(3)).Take(1)).leaves(13)
	}},
	{"refunds and inspections do not convert, and credits and resets do", func(w *world) {
		w.must(w.bucket(parse("10/min")).Take(6))
		other := w.bucket(parse("1000/min"))
		w.must(other.Inspect()).leaves(4)
		w.must(other.Refund(100)).leaves(10)
		w.must(other.Credit(1)).leaves(1001)
		w.must(w.bucket(parse("20/min")).Reset()).leaves(20)
	}},
	{"credit outlives a change", func(w *world) {
		w.must(w.bucket(parse("10/min")).Credit(7))
		for _, how := range []sluice.OnChange{sluice.Proportional, sluice.Additive, sluice.Reset} {
			w.must(w.bucket(parse("20/min").WithOnChange(how)).Peek(0)).leaves(27)
		}
		w.must(w.bucket(parse("5/min")).Take(1)).leaves(11)
	}},
	{"a peek under another policy refills nothing", func(w *world) {
		own := w.bucket(parse("100/s", "5/h"))
		w.must(own.Take(5))
		w.must(w.bucket(parse("100/s")).Peek(1)).admits(0)
		w.must(own.Take(1)).refuses(12 * time.Minute)
	}},
	{"replicas that disagree do not refill each other's limits", func(w *world) {
		for i, c := range []struct {
			older, newer []string
			most         int64
		}{
			{[]string{"100/s", "3/h"}, []string{"100/s", "5/day"}, 8},
			{[]string{"100/s", "3/h"}, []string{"200/s", "3/h"}, 3},
			{[]string{"3/h"}, []string{"10/h"}, 13},
			{[]string{"3/h"}, []string{"5/day"}, 8},
			{[]string{"3/h", "9/s", "9/2s", "9/3s", "9/4s"}, []string{"5/day", "9/5s", "9/6s", "9/7s", "9/8s"}, 8},
		} {
			for _, how := range []sluice.OnChange{sluice.Proportional, sluice.AsIs, sluice.Additive, sluice.Reset} {
				var admitted int64
				for turn := range 60 {
					policy := parse([][]string{c.older, c.newer}[turn%2]...).WithOnChange(how)
					admitted += w.must(w.keyed(sluice.Config{Policy: policy}, fmt.Sprint(i, how)).Take(1)).Taken()
				}
				if admitted > c.most || admitted < 3 {
					w.Errorf("%s and %s admit %d in turn under %s, want from 3 to %d", c.older, c.newer, admitted, how, c.most)
				}
			}
		}
	}},
	{"a dropped limit refills, and is forgotten once it is full", func(w *world) {
		with, without := w.bucket(parse("100/s", "4/h")), w.bucket(parse("100/s"))
		w.must(with.Take(4))
		w.must(without.Take(1))
		w.clock.Advance(30 * time.Minute)
		w.must(with.Peek(0)).leaves(2)
		w.forgottenAfter(without, 40*time.Minute)
	}},
	{"a refused take converts, and a pause outlives the change", func(w *world) {
		older := w.bucket(parse("10/min"))
		w.must(older.Pause(time.Hour))
		w.must(w.bucket(parse("20/min")).Take(1)).refuses(time.Hour)
		w.must(older.Inspect()).leaves(20)
	}},
}

var expiries = []scenario{
	{"a bucket is forgotten once it has been full for keep", func(w *world) {
		b := w.bucket(parse("3/45s"))
		w.must(b.Take(3))
		w.forgottenAfter(b, 45*time.Second+10*time.Minute)
	}},
	{"debt is repaid before keep begins", func(w *world) {
		b := w.keyed(sluice.Config{Policy: parse("1/h"), Keep: time.Minute}, "key")
		w.must(b.Charge(5))
		w.forgottenAfter(b, 5*time.Hour+time.Minute)
	}},
	{"a pause ends before keep begins", func(w *world) {
		b := w.bucket(parse("1/s"))
		w.must(b.Pause(time.Hour))
		w.forgottenAfter(b, time.Hour+10*time.Minute)
	}},
	{"credit is kept for 30 days", func(w *world) {
		b := w.bucket(parse("1/s"))
		w.must(b.Credit(1))
		w.forgottenAfter(b, 30*24*time.Hour)
	}},
	{"a bucket that starts low is kept for 30 days, and comes back as new", func(w *world) {
		b := w.bucket(w.policy(sluice.Limit{Capacity: 5, Period: 5 * time.Second, Initial: new(int64(1))}))
		w.must(b.Take(1))
		w.forgottenAfter(b, 5*time.Second+30*24*time.Hour)
		w.must(b.Take(1)).admits(0).leaves(0)
	}},
}

func (w *world) forgottenAfter(b *keyed, life time.Duration) {
	w.Helper()
	w.clock.Advance(life - time.Microsecond)
	w.must(b.Inspect()).exists(true)
	w.clock.Advance(time.Microsecond)
	w.must(b.Inspect()).exists(false)
}
