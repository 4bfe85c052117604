package storetest

import (
	"context"
	"time"

	"github.com/sluice/sluice"
)

// keyed is one bucket of a limiter, with the methods of a sluice.Bucket.
type keyed struct {
	ctx     context.Context
	limiter *sluice.Limiter
	key     string
}

func (k *keyed) Take(n int64) (sluice.Decision, error) { return k.limiter.Take(k.ctx, k.key, n) }
func (k *keyed) Peek(n int64) (sluice.Decision, error) { return k.limiter.Peek(k.ctx, k.key, n) }
func (k *keyed) TakeUpTo(n int64) (sluice.Decision, error) {
	return k.limiter.TakeUpTo(k.ctx, k.key, n)
}
func (k *keyed) Charge(n int64) (sluice.Decision, error) { return k.limiter.Charge(k.ctx, k.key, n) }
func (k *keyed) Refund(n int64) (sluice.Decision, error) { return k.limiter.Refund(k.ctx, k.key, n) }
func (k *keyed) Credit(n int64) (sluice.Decision, error) { return k.limiter.Credit(k.ctx, k.key, n) }
func (k *keyed) Reset() (sluice.Decision, error)         { return k.limiter.Reset(k.ctx, k.key) }
func (k *keyed) Inspect() (sluice.Decision, error)       { return k.limiter.Inspect(k.ctx, k.key) }
func (k *keyed) Claim(n int64) sluice.Claim              { return k.limiter.Claim(k.key, n) }

func (k *keyed) Reserve(n int64, maxWait time.Duration) (sluice.Decision, error) {
	return k.limiter.Reserve(k.ctx, k.key, n, maxWait)
}

func (k *keyed) Pause(d time.Duration) (sluice.Decision, error) {
	return k.limiter.Pause(k.ctx, k.key, d)
}

func (k *keyed) Delete() (sluice.Decision, error) {
	return sluice.Decision{}, k.limiter.Delete(k.ctx, k.key)
}

// SetPolicy converts the bucket at once, as a sluice.Bucket does.
func (k *keyed) SetPolicy(policy sluice.Policy) (err error) {
	if k.limiter, err = k.limiter.WithPolicy(policy); err == nil {
		_, err = k.Pause(0)
	}
	return err
}
