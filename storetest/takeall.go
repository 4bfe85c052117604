package storetest

import (
	"time"

	"github.com/sluice/sluice"
)

func (w *world) named(name, limit string) *keyed {
	w.Helper()
	return w.keyed(sluice.Config{Name: name, Policy: parse(limit)}, "key")
}

func (w *world) takeAll(claims ...sluice.Claim) result {
	w.Helper()
	return w.must(sluice.TakeAll(w.Context(), claims...))
}

var takeAlls = []scenario{
	{"a refused take-all spends nothing anywhere", func(w *world) {
		user, global := w.named("user", "2/h"), w.named("global", "10/h")
		w.takeAll(user.Claim(1), global.Claim(1)).admits(0).leaves(1)
		w.takeAll(user.Claim(1), global.Claim(1)).admits(0).leaves(0)
		for range 48 {
			claims := w.takeAll(global.Claim(1), user.Claim(1)).refuses(30 * time.Minute).Claims()
			if !claims[0].Allowed() || claims[0].Taken() != 0 || claims[1].Allowed() {
				w.Fatal("want only the user's claim refused, and nothing taken")
			}
		}
		w.must(global.Peek(0)).leaves(8)
	}},
	{"a refusal by the widest bucket costs the others nothing, credit included", func(w *world) {
		user, tenant, global := w.named("user", "2/h"), w.named("tenant", "5/h"), w.named("global", "10/h")
		w.must(user.Credit(7))
		w.must(global.Take(10))
		w.takeAll(user.Claim(1), tenant.Claim(1), global.Claim(1)).refuses(6 * time.Minute)
		w.must(user.Peek(0)).leaves(9)
		w.must(tenant.Peek(0)).leaves(5)
	}},
	{"the wait of a take-all is the longest", func(w *world) {
		fast, slow := w.named("fast", "1/s"), w.named("slow", "2/h")
		w.takeAll(fast.Claim(1), slow.Claim(2)).admits(0)
		w.takeAll(fast.Claim(1), slow.Claim(1)).refuses(30 * time.Minute)
		w.takeAll(fast.Claim(2), slow.Claim(1)).refuses(never)
	}},
	{"claims on one bucket add up", func(w *world) {
		b := w.named("one", "5/5h")
		w.takeAll(b.Claim(3), b.Claim(3)).refuses(never).leaves(5)
		claims := w.takeAll(b.Claim(1), b.Claim(3)).admits(0).leaves(1).Claims()
		if claims[0].Taken() != 1 || claims[1].Taken() != 3 {
			w.Fatalf("claims took %d and %d, want 1 and 3", claims[0].Taken(), claims[1].Taken())
		}
		w.takeAll(b.Claim(1), b.Claim(1)).refuses(time.Hour)
	}},
	{"each claim has its own maximum wait", func(w *world) {
		a, b := w.named("a", "1/h"), w.named("b", "2/4h")
		w.takeAll(a.Claim(1), b.Claim(2)).admits(0)
		w.takeAll(a.Claim(1).WithMaxWait(3*time.Hour), b.Claim(1).WithMaxWait(time.Hour)).refuses(2 * time.Hour).leaves(0)
		w.takeAll(a.Claim(2).WithMaxWait(century), b.Claim(1).WithMaxWait(century)).refuses(never).leaves(0)
		held := w.takeAll(a.Claim(1).WithMaxWait(time.Hour), b.Claim(1).WithMaxWait(2*time.Hour)).admits(2 * time.Hour).leaves(-1)
		w.abandon(held)
		w.must(a.Peek(0)).leaves(0)
		w.must(b.Peek(0)).leaves(0)
	}},
	{"a peek-all spends and creates nothing", func(w *world) {
		a, b := w.named("a", "1/h"), w.named("b", "2/h")
		w.must(sluice.PeekAll(w.Context(), a.Claim(1), b.Claim(2))).admits(0).exists(false)
		w.must(b.Take(1))
		w.must(sluice.PeekAll(w.Context(), a.Claim(1), b.Claim(2))).refuses(30 * time.Minute)
		w.must(a.Inspect()).exists(false)
		w.must(b.Inspect()).leaves(1)
	}},
}
