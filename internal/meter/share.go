package meter

// Share returns a bucket under p that is as spent as b, in proportion. The new
// bucket runs on another clock, which reads now.
func (b *Bucket) Share(p *Policy, now Instant) Bucket {
	var share Bucket
	share.Create(p, now)
	share.Pause = b.Pause
	if p.tally != nil {
		p.tally.share(b.record(now), share.record(now))
		return share
	}
	for i := range p.Limits {
		pair, to := b.Policy.pairOf(p, i), &p.Limits[i]
		if pair < 0 {
			continue
		}
		balance := carry(b.balance(pair), &b.Policy.Limits[pair], to, Proportional, Instant{Micros: b.At})
		if to.Kind.Has(WallClock) {
			balance.Progress = to.firstProgress(now)
		} else if to.Kind.Has(Stepped) {
			balance.Progress += now.Micros - b.At
		}
		share.setBalance(i, balance)
	}
	return share
}

// LowerTo gives b the lower of two balances under each limit, and the longer
// pause. It does nothing unless the two buckets have the same limits.
func (b *Bucket) LowerTo(other *Bucket) {
	if !b.Policy.SameLimits(other.Policy) {
		return
	}
	b.Pause = max(b.Pause, other.Pause)
	b.unshare()
	for i := range b.Policy.Limits {
		switch {
		case other.Left(i) >= b.Left(i):
		case b.Policy.tally != nil:
			b.Numbers, b.Rest = other.Numbers, other.Rest
		default:
			b.setBalance(i, other.balance(i))
		}
	}
}
