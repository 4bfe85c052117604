package meter

// Instant is a reading of a store's clock.
type Instant struct {
	// Micros is the time on the store's own scale, near Unix microseconds.
	Micros int64
	// Skew is the wall clock minus Micros. It is zero except on a monotonic
	// clock, where aligned limits need it to keep to the wall.
	Skew int64
}

// Balance is what a bucket holds under one rate.
type Balance struct {
	// Tokens is the whole balance, rounded down; debt is negative.
	Tokens int64
	// Progress is, for a Continuous limit, the fraction of a token in units of
	// 1/Period. For a Stepped one it is the time of the next refill.
	Progress int64
}

// reading returns t on the scale that l's refills are timed by.
func (l *Limit) reading(t Instant) int64 {
	if l.Kind.Has(WallClock) {
		return t.Micros + t.Skew
	}
	return t.Micros
}

// fresh returns the balance of a bucket created at t.
func (l *Limit) fresh(t Instant) Balance {
	b := Balance{Tokens: l.Initial, Progress: l.firstProgress(t)}
	if l.Prorate {
		share, _ := mulAddDiv(l.Tokens, b.Progress-l.reading(t), 0, l.Period)
		b.Tokens = min(l.Capacity, max(0, l.Capacity-l.Tokens)+share)
	}
	return b
}

func (l *Limit) firstProgress(t Instant) int64 {
	now := l.reading(t)
	switch {
	case !l.Kind.Has(Stepped):
		return 0
	case !l.Kind.Has(WallClock):
		return now + l.Period
	case now < l.FirstRefill:
		return l.FirstRefill
	default:
		return now + l.Period - (now-l.FirstRefill)%l.Period
	}
}

// refill returns b at t, which is elapsed after b's own time.
func (l *Limit) refill(b Balance, elapsed int64, t Instant) Balance {
	var gained int64
	if l.Kind.Has(Continuous) {
		if b.Tokens >= l.Capacity {
			return b
		}
		gained, b.Progress = mulAddDiv(elapsed, l.Tokens, b.Progress, l.Period)
	} else if late := l.reading(t) - b.Progress; late >= 0 && l.Kind.Has(Stepped) {
		periods := late/l.Period + 1
		b.Progress += periods * l.Period
		gained = mulAdd(periods, l.Tokens, 0)
	}
	l.topUp(&b, gained)
	return b
}

// refilledSince reports whether b's present period began after t.
func (l *Limit) refilledSince(b Balance, t Instant) bool {
	// The time before the first refill is one period, however long it is.
	awaitsFirst := l.Kind.Has(WallClock) && b.Progress <= l.FirstRefill
	return l.Kind.Has(Stepped) && !awaitsFirst && b.Progress-l.Period > l.reading(t)
}

// topUp adds n tokens up to the capacity, and leaves credit as it is.
func (l *Limit) topUp(b *Balance, n int64) {
	if b.Tokens < l.Capacity {
		l.set(b, min(b.Tokens+n, l.Capacity))
	}
}

// set gives b a new whole balance. Reaching the capacity drops the fraction.
func (l *Limit) set(b *Balance, tokens int64) {
	b.Tokens = tokens
	if tokens >= l.Capacity && l.Kind.Has(Continuous) {
		b.Progress = 0
	}
}

// timeTo returns how long after t, b's own time, refills alone bring b to n
// tokens if the capacity does not stop them. It may exceed MaxWait.
func (l *Limit) timeTo(b Balance, n int64, t Instant) int64 {
	short := n - b.Tokens
	if short <= 0 {
		return 0
	}
	if l.Kind.Has(Stepped) {
		return mulAdd(ceilDiv(short, l.Tokens)-1, l.Period, max(1, b.Progress-l.reading(t)))
	}
	wait, _ := mulAddDiv(short-1, l.Period, l.Period-b.Progress+l.Tokens-1, l.Tokens)
	return wait
}

// payable returns the balance that is needed to pay a cost of n, where most is the largest possible
// balance. It reports false if the cost can never be paid. During an outage a replica has only its share
// of a limit, and a full share may pay any cost that the whole limit could.
func (l *Limit) payable(n, most int64) (int64, bool) {
	if n <= most {
		return n, true
	}
	return l.Capacity, n <= l.Undivided
}

// same reports whether a token under l is a token under other.
func (l *Limit) same(other *Limit) bool {
	return l.Name == other.Name && l.Kind == other.Kind && l.Capacity == other.Capacity &&
		l.Tokens == other.Tokens && l.Period == other.Period && l.FirstRefill == other.FirstRefill
}
