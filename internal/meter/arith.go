package meter

import "math/bits"

// huge stands for any quotient that is too large to matter: it is past every
// balance and every wait, yet a sum of a few cannot overflow.
const huge = 1 << 60

// mulAddDiv returns the quotient and remainder of (a×b + c) / d for
// non-negative operands. A quotient of huge or more comes back as huge.
func mulAddDiv(a, b, c, d int64) (quotient, remainder int64) {
	hi, lo := bits.Mul64(uint64(a), uint64(b))
	lo, carry := bits.Add64(lo, uint64(c), 0)
	hi += carry
	if hi == 0 && lo < uint64(d) {
		return 0, int64(lo)
	}
	if hi >= uint64(d) {
		return huge, 0
	}
	q, r := bits.Div64(hi, lo, uint64(d))
	if q >= huge {
		return huge, 0
	}
	return int64(q), int64(r)
}

// mulAdd returns a×b + c for non-negative operands, at most huge.
func mulAdd(a, b, c int64) int64 {
	product, _ := mulAddDiv(a, b, c, 1)
	return product
}

func ceilDiv(a, b int64) int64 { return (a + b - 1) / b }
