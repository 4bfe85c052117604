package sluice

import (
	"fmt"
	"time"
)

// Config describes a Limiter.
type Config struct {
	_ [0]func()

	// Name identifies the buckets: limiters with the same Name and Store share
	// them. It is required with a Store, and otherwise defaults to "default".
	Name string
	// Policy is required.
	Policy Policy
	// Store defaults to a memory store of the limiter's own.
	Store *Store
	// Keep is how long a bucket is remembered once it is full, unpaused and
	// unused. The default is 10 minutes, or 30 days if new buckets can start
	// below their capacity.
	Keep time.Duration
	// OnStoreError defaults to Local.
	OnStoreError OnStoreError
	// Lease, from 1 ms to a minute, lets this replica take blocks of a hot key's
	// tokens from a shared store and spend them in memory, for that long. Every
	// limit must be greedy. In any time W the replicas then admit at most
	// capacity + rate × (W + 2 × replicas × Lease). The default is no leases.
	Lease time.Duration
	// Ban, if set, bans a key that the limiter keeps refusing.
	Ban Ban
	// Observer, if set, is told of each decision of Take, TakeUpTo, Reserve, Wait
	// and Charge, and of each of the limiter's claims in a TakeAll. It runs on the
	// caller's goroutine, so it must be quick, and safe for concurrent use.
	Observer func(Event)
}

// OnStoreError is what a limiter decides while its store fails.
type OnStoreError uint8

// The ways to decide without the store.
const (
	// Local applies the policy in this process's memory, divided by [StoreConfig].Replicas. It is the
	// default.
	//
	// With a capacity of 100 and 4 replicas, each replica admits 25. A cost of 40 fits the policy but not
	// a share, so a full share admits it and goes into debt. A key that this process has seen spent starts
	// from its share of that balance, and any other key starts full.
	//
	// Under a quota, a key gets its share of the balance that this process saw in the ten seconds before the
	// outage, or else of a hundredth of the quota. Past that it is [Decision.Unavailable]. The store is
	// charged what the key took, once it is back.
	Local OnStoreError = iota
	// Allow admits everything.
	Allow
	// Deny refuses everything, as [Decision.Unavailable].
	Deny
)

// String returns the mode as a configuration file spells it.
func (o OnStoreError) String() string {
	if o > Deny {
		return fmt.Sprintf("OnStoreError(%d)", uint8(o))
	}
	return [...]string{Local: "local", Allow: "allow", Deny: "deny"}[o]
}

// Ban says when a limiter bans a key: once it has refused the key After times
// within Within, on all replicas together. It then refuses the key for For.
// Refusals during a ban do not extend it, and those of a failed store do not
// count. [Limiter.Reset] lifts a ban.
type Ban struct {
	_ [0]func()

	// After is from 1 to 1,000. The default is 1.
	After int
	// Within defaults to For.
	Within time.Duration
	// For is from 1 ms to 10 years. The zero Ban bans nobody.
	For time.Duration
}

// Event reports one attempt to spend tokens to a [Config].Observer.
type Event struct {
	_ [0]func()

	// Name is the limiter's.
	Name, Key string
	// Allowed is the verdict on the whole call. It is false, while Decision is
	// Allowed, for a claim that fitted in a take-all that another claim refused.
	Allowed  bool
	Decision Decision
	// Elapsed is how long the call took to decide. It leaves out any wait for tokens.
	// A memory store times one call in each 50 µs, and the calls between repeat its time.
	Elapsed time.Duration
}
