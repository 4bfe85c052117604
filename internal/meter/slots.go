package meter

import "slices"

// InFlight limits the slots that are held at once. Its numbers are the capacity of its last caller, and
// then for each holder, which is a replica or a permit: its id, its count, and when its slots expire.
const InFlight Kind = 5

const (
	// MaxHolders bounds the replicas and the permits that hold one key's slots at once.
	MaxHolders = 4096
	// MaxHolderID keeps a holder's id exact in Lua.
	MaxHolderID = 1 << 52
	// SlotRetry is the wait that a refusal gives, since nobody knows when a slot will be free.
	SlotRetry = 1_000_000
)

// The places of a holder's numbers.
const (
	holderID = iota
	holderCount
	holderExpiry
	holderNumbers
)

func init() {
	kinds[InFlight] = kindInfo{name: "slots", traits: Held | Pausable | Irreplaceable, tally: slotsKind{}}
}

type slotsKind struct{ usual }

func (slotsKind) size() int { return 1 }

func (k slotsKind) create(r record) { k.advance(r, Peek) }

func heldSlots(holders []int64) (held int64) {
	for h := range slices.Chunk(holders, holderNumbers) {
		held = min(held+h[holderCount], MaxBalance)
	}
	return held
}

// findHolder returns where a holder's numbers begin, or -1.
func findHolder(holders []int64, id int64) int {
	for i := 0; i < len(holders); i += holderNumbers {
		if holders[i+holderID] == id {
			return i
		}
	}
	return -1
}

func (slotsKind) advance(r record, verb Verb) {
	holders, copied := r.list(), false
	for i := len(holders) - holderNumbers; i >= 0; i -= holderNumbers {
		if holders[i+holderExpiry] > r.At {
			continue
		}
		if !copied {
			holders, copied = slices.Clone(holders), true
		}
		holders = slices.Delete(holders, i, i+holderNumbers)
	}
	if copied {
		r.setList(holders)
	}
	if verb.Has(Converts) {
		r.Numbers[0] = r.limit.Capacity
	}
}

func (slotsKind) read(r record) Reading {
	held, capacity := heldSlots(r.list()), r.limit.Capacity
	return Reading{Capacity: capacity, LastCapacity: r.Numbers[0], Left: capacity - held, Used: held, UntilFull: min(held, 1) * SlotRetry}
}

func (slotsKind) wait(r record, n int64) int64 {
	capacity, holders := r.Numbers[0], r.list()
	n, possible := r.limit.payable(n, capacity)
	switch {
	case !possible:
		return Never
	case n > capacity-heldSlots(holders), len(holders) == MaxHolders*holderNumbers && findHolder(holders, r.limit.Holder) < 0:
		return SlotRetry
	default:
		return 0
	}
}

func (slotsKind) retention(r record) (longest int64) {
	for h := range slices.Chunk(r.list(), holderNumbers) {
		longest = max(longest, h[holderExpiry]-r.At)
	}
	return longest
}

// judge allows no reservation, since nobody knows when a slot will be free.
func (k slotsKind) judge(r record, op Op) Result {
	if !op.Verb.Has(Refusable | Waits) {
		return Result{OK: true}
	}
	return r.verdict(op, k.wait(r, op.N))
}

func (slotsKind) commit(r record, op Op, result Result) {
	holders := r.list()
	i, count, expiry := findHolder(holders, r.limit.Holder), int64(0), min(r.At+r.limit.Lasts, MaxInstant)
	if i >= 0 {
		count = holders[i+holderCount]
	}
	switch {
	case op.Verb == Reset:
		r.setList(nil)
		return
	case op.Verb == Hold:
		count = op.N
	case op.Verb == Free:
		count = 0
	case op.Verb.Has(Refusable):
		count += result.Taken
	case op.Verb.Has(Returns) && i >= 0:
		count, expiry = count-op.N, holders[i+holderExpiry]
	default:
		return
	}
	own := []int64{r.limit.Holder, count, expiry}
	if count <= 0 {
		own = nil
	}
	if i >= 0 {
		r.setList(slices.Concat(holders[:i], own, holders[i+holderNumbers:]))
	} else if len(holders) < MaxHolders*holderNumbers {
		r.setList(slices.Concat(holders, own))
	}
}

func (slotsKind) valid(r record) bool {
	if len(r.list())%holderNumbers != 0 || len(r.list()) > MaxHolders*holderNumbers {
		return false
	}
	seen := map[int64]bool{}
	for h := range slices.Chunk(r.list(), holderNumbers) {
		if seen[h[holderID]] || !within(h[holderID], 1, MaxHolderID) || !within(h[holderCount], 1, MaxBalance) || !within(h[holderExpiry], -MaxInstant, MaxInstant) {
			return false
		}
		seen[h[holderID]] = true
	}
	return within(r.Numbers[0], 1, MaxTokens)
}
