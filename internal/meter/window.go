package meter

// Window counts hits in fixed windows from the Unix epoch, as Envoy's rate-limit service does. A refused
// hit counts too, no debt reaches the next window, and the count outlasts a change of limit.
//
// Its numbers are MaxTokens less the count, and the window's end. A negative count is credit. Its prefix is
// the header of format 1, with the kind Aligned and MaxTokens for any capacity.
const Window Kind = 8

func init() { kinds[Window] = kindInfo{name: "window", traits: Tokens, tally: windowKind{}} }

type windowKind struct{ usual }

func (windowKind) size() int            { return 2 }
func (windowKind) suffix(*Limit) string { return "" }

func (windowKind) prefix(p *Policy) string {
	stored := p.Limits[0]
	stored.Kind, stored.Capacity, stored.Tokens = Aligned, MaxTokens, MaxTokens
	return encodeHeader(p.Terms, []Limit{stored})
}

func hitsIn(r record) int64 { return MaxTokens - r.Numbers[0] }

func setHits(r record, hits int64) { r.Numbers[0] = min(max(MaxTokens-hits, 0), MaxBalance) }

func (windowKind) create(r record) {
	at, period := r.wall(), r.limit.Period
	r.Numbers[1] = at - (at%period+period)%period + period
	setHits(r, 0)
}

func (k windowKind) advance(r record, _ Verb) {
	if r.wall() >= r.Numbers[1] {
		credit := min(hitsIn(r), 0)
		k.create(r)
		setHits(r, credit)
	}
}

func (windowKind) read(r record) Reading {
	l, hits := r.limit, hitsIn(r)
	reading := Reading{Capacity: l.Capacity, LastCapacity: l.Capacity, Period: l.Period, Left: max(0, l.Capacity-hits), Used: max(0, hits), Credit: max(0, -hits)}
	if hits > 0 {
		reading.UntilFull = r.Numbers[1] - r.wall()
	}
	return reading
}

func (windowKind) wait(r record, n int64) int64 {
	if hitsIn(r)+n > r.limit.Capacity {
		return r.Numbers[1] - r.wall()
	}
	return 0
}

func (k windowKind) retention(r record) int64 {
	if hitsIn(r) < 0 {
		return CreditKeep
	}
	return k.read(r).UntilFull
}

func (k windowKind) judge(r record, op Op) Result {
	if op.Verb.Has(Refusable | Waits | Regardless) {
		return r.verdict(op, k.wait(r, op.N))
	}
	return Result{OK: true, Taken: op.spends()}
}

func (windowKind) commit(r record, op Op, result Result) {
	hits := hitsIn(r)
	switch {
	case op.Verb.Has(Regardless):
		hits += op.N
	case op.Verb.Has(Spends):
		hits += result.Taken
	case op.Verb.Has(Returns):
		hits = min(hits, max(0, hits-op.N))
	case op.Verb == Credit:
		hits -= op.N
	case op.Verb == Reset:
		hits = 0
	}
	setHits(r, hits)
}

func (k windowKind) share(whole, fresh record) {
	left, _ := mulAddDiv(k.read(whole).Left, fresh.limit.Capacity, 0, whole.limit.Capacity)
	setHits(fresh, max(0, fresh.limit.Capacity-left))
}

func (windowKind) valid(r record) bool {
	return r.Rest == nil && within(r.Numbers[0], -MaxBalance, MaxBalance) && within(r.Numbers[1], -MaxInstant, MaxInstant)
}
