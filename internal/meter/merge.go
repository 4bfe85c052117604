package meter

import "bytes"

// Outlives reports whether a stored value is still of use in another store. Slots and receipts belong to the
// replicas of the store that has them.
func Outlives(stored []byte) bool {
	return len(stored) < 2 || stored[0] != tallyFormat || Kind(stored[1]) != InFlight && Kind(stored[1]) != Receipt
}

// Merge returns what a store that has ours should keep, when it is given theirs under the same key. Of two
// counts of a grant or of one period of a quota, that is the larger. Otherwise it is the later write. A value that cannot
// be read loses to one that can.
func Merge(ours, theirs []byte) []byte {
	if len(ours) == 0 {
		return theirs
	}
	a, aErr := decodeAny(ours)
	b, bErr := decodeAny(theirs)
	theirsWins := b.At > a.At
	switch {
	case bErr != nil:
		return ours
	case aErr != nil:
		return theirs
	case a.Policy.Kind() == Calendar && b.Policy.Kind() == Calendar:
		if merged, compared := mergeQuotas(a, b); compared {
			return merged.Encode()
		}
	case isGrant(a.Policy) && a.Policy.SameLimits(b.Policy):
		theirsWins = b.Left(0) < a.Left(0)
	}
	if theirsWins {
		return theirs
	}
	return ours
}

// decodeAny decodes a value whose policy is unknown. Grants and windows pass for the rates that they are stored as.
func decodeAny(stored []byte) (b Bucket, err error) {
	var policy *Policy
	if bytes.HasPrefix(stored, []byte{tallyFormat}) && len(stored) > 1 && kinds[stored[1]].tally != nil {
		policy = NewPolicy([]Limit{{Kind: Kind(stored[1])}}, Terms{})
	}
	err = b.Decode(stored, policy)
	return b, err
}
