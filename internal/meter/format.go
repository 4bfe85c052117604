package meter

import (
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"strings"
)

// The stored formats. Numbers are little-endian, and times are Unix microseconds.
//
// Format 1 is a bucket of rates. Its limits are in the byte order of their names:
//
//	format u8, version u32, keep i64, count u8
//	count × (kind u8, capacity i64, tokens i64, period i64, first refill i64, name length u8, name)
//	at i64, pause i64
//	count × (tokens i64, progress i64)
//
// The first two lines are the header. Dropped limits come last, oldest first. Before its name each has
// droppedMark, which no name can begin with, and then its place among them as one byte. The lowest
// bit of keep is also a mark, which core.Budget.Inherit reads. Readers from before format 4, which added
// these two, take them for ordinary limits and an ordinary keep.
//
// A record of any other kind is its prefix, at i64, pause i64, and then its numbers, each an i64. The kind's
// file says what they are. In format 2 the prefix is format u8, kind u8.
const (
	format       = 1
	tallyFormat  = 2
	termsBytes   = 1 + 4 + 8
	limitBytes   = 1 + 4*8 + 1
	timesBytes   = 2 * 8
	balanceBytes = 2 * 8
	droppedMark  = "\xff"
)

// ErrUnreadable marks stored bytes that are damaged or of an unknown format.
var ErrUnreadable = errors.New("stored bucket is unreadable")

var le = binary.LittleEndian

// Header identifies p. For rates, it begins each stored bucket that has no dropped limit.
func (p *Policy) Header() string { return p.header }

// Prefix begins each stored record of a kind that is no rate.
func (p *Policy) Prefix() string { return p.prefix }

// SameLimits reports whether a token under p is a token under other.
func (p *Policy) SameLimits(other *Policy) bool {
	return p.header[termsBytes:] == other.header[termsBytes:]
}

func encodeHeader(terms Terms, limits []Limit) string {
	out := le.AppendUint32(append(make([]byte, 0, 128), format), terms.Version)
	out = append(appendInts(out, terms.Keep), byte(len(limits)))
	for i := range limits {
		l := &limits[i]
		out = appendInts(append(out, byte(l.Kind)), l.Capacity, l.Tokens, l.Period, l.FirstRefill)
		out = append(append(out, byte(len(l.Name))), l.Name...)
	}
	return string(out)
}

func droppedPrefix(place int) string { return droppedMark + string(rune(place)) }

// Encode returns the stored form of b.
func (b *Bucket) Encode() []byte {
	p := b.Policy
	head, inline := p.header, min(2*len(p.Limits), InlineNumbers)
	if p.tally != nil {
		head, inline = p.prefix, p.tally.size()
	} else if len(b.dropped()) > 0 {
		limits := slices.Clone(p.Limits)
		for i, d := range b.dropped() {
			d.Name = droppedPrefix(i) + d.Name
			limits = append(limits, d.Limit)
		}
		head = encodeHeader(p.Terms, limits)
	}
	out := append(make([]byte, 0, len(head)+timesBytes+8*(inline+len(b.list()))), head...)
	out = appendInts(appendInts(appendInts(out, b.At, b.Pause), b.Numbers[:inline]...), b.list()...)
	for _, d := range b.dropped() {
		out = appendInts(out, d.balance.Tokens, d.balance.Progress)
	}
	return out
}

// Decode sets b from its stored form. If that was written under likely, which
// may be nil for rates, b shares that policy. Any other kind needs a policy of that kind.
func (b *Bucket) Decode(data []byte, likely *Policy) error {
	if likely != nil && likely.tally != nil {
		return b.decodeTally(data, likely)
	}
	p, all := likely, []dropped(nil)
	if p != nil && hasPrefix(data, p.header) {
		data = data[len(p.header):]
	} else {
		var err error
		if p, all, data, err = decodeHeader(data, likely); err != nil {
			return err
		}
	}
	if len(data) != timesBytes+(len(p.Limits)+len(all))*balanceBytes {
		return damaged("length")
	}
	if err := b.decodeTimes(data, p); err != nil {
		return err
	}
	valid := true
	next := func(l *Limit) Balance {
		data = data[balanceBytes:]
		balance := Balance{Tokens: intAt(data, 0), Progress: intAt(data, 1)}
		valid = valid && l.admits(balance)
		return balance
	}
	for i := range p.Limits {
		b.setBalance(i, next(&p.Limits[i]))
	}
	for i := range all {
		all[i].balance = next(&all[i].Limit)
	}
	if b.setDropped(all); !valid {
		return damaged("balance")
	}
	return nil
}

func hasPrefix(data []byte, prefix string) bool {
	return len(data) >= len(prefix) && string(data[:len(prefix)]) == prefix
}

func (b *Bucket) decodeTimes(data []byte, p *Policy) error {
	b.begin(p, intAt(data, 0))
	b.Pause = intAt(data, 1)
	if !within(b.At, -MaxInstant, MaxInstant) || !within(b.Pause, 0, MaxWait) {
		return damaged("time")
	}
	return nil
}

func (b *Bucket) decodeTally(data []byte, p *Policy) error {
	// The version and the keep in a prefix of format 1 are those of the last writer.
	start, size := 1, p.tally.size()
	if p.prefix[0] == format {
		start = termsBytes
	}
	switch {
	case len(data) > 0 && data[0] != p.prefix[0]:
		return unknownFormat(data[0])
	case len(data) < len(p.prefix)+timesBytes+8*size || (len(data)-len(p.prefix))%8 != 0:
		return damaged("length")
	case !hasPrefix(data[start:], p.prefix[start:]):
		return damaged("kind")
	}
	if err := b.decodeTimes(data[len(p.prefix):], p); err != nil {
		return err
	}
	data = data[len(p.prefix)+timesBytes:]
	for i := range size {
		b.Numbers[i] = intAt(data, i)
	}
	list := make([]int64, len(data)/8-size)
	for i := range list {
		list[i] = intAt(data, size+i)
	}
	if b.setList(list); !p.tally.valid(b.record(Instant{})) {
		return damaged("count")
	}
	return nil
}

func unknownFormat(version byte) error {
	return fmt.Errorf("%w: unknown format version %d", ErrUnreadable, version)
}

// decodeHeader returns a bucket's policy, its dropped limits, and the bytes that follow them.
func decodeHeader(data []byte, likely *Policy) (_ *Policy, all []dropped, rest []byte, _ error) {
	if len(data) > 0 && data[0] != format {
		return nil, nil, nil, unknownFormat(data[0])
	}
	if len(data) <= termsBytes {
		return nil, nil, nil, damaged("length")
	}
	terms := Terms{Version: le.Uint32(data[1:]), Keep: intAt(data[5:], 0)}
	count, data := int(data[termsBytes]), data[termsBytes+1:]
	var limits []Limit
	for range count {
		if len(data) < limitBytes || len(data) < limitBytes+int(data[limitBytes-1]) {
			return nil, nil, nil, damaged("length")
		}
		end, numbers := limitBytes+int(data[limitBytes-1]), data[1:]
		l := Limit{
			Name: string(data[limitBytes:end]), Kind: Kind(data[0]),
			Capacity: intAt(numbers, 0), Tokens: intAt(numbers, 1), Period: intAt(numbers, 2),
			FirstRefill: intAt(numbers, 3), Initial: intAt(numbers, 0),
		}
		data = data[end:]
		var isDropped bool
		l.Name, isDropped = strings.CutPrefix(l.Name, droppedPrefix(len(all)))
		switch {
		case l.valid() && isDropped:
			all = append(all, dropped{Limit: l})
		case l.valid() && all == nil && l.Name < droppedMark && (limits == nil || l.Name > limits[len(limits)-1].Name):
			limits = append(limits, l)
		default:
			return nil, nil, nil, damaged("limit")
		}
		if len(limits) > MaxLimits || len(all) > MaxDropped {
			return nil, nil, nil, damaged("policy")
		}
	}
	if limits == nil || !within(terms.Keep, 1, MaxWait) {
		return nil, nil, nil, damaged("policy")
	}
	if likely != nil && encodeHeader(terms, limits) == likely.header {
		return likely, all, data, nil
	}
	return NewPolicy(limits, terms), all, data, nil
}

func (l *Limit) valid() bool {
	return l.Kind.Has(Rate) && len(l.Name) <= MaxNameBytes &&
		within(l.Capacity, 1, MaxTokens) && within(l.Tokens, 1, MaxTokens) &&
		within(l.Period, MinPeriod, MaxPeriod) && within(l.FirstRefill, -MaxInstant, MaxInstant)
}

func (l *Limit) admits(b Balance) bool {
	if l.Kind.Has(Continuous) {
		return within(b.Tokens, -MaxBalance, MaxBalance) && within(b.Progress, 0, l.Period-1)
	}
	return within(b.Tokens, -MaxBalance, MaxBalance) && within(b.Progress, -MaxInstant, MaxInstant)
}

func within(n, least, most int64) bool { return n >= least && n <= most }

func damaged(part string) error { return fmt.Errorf("%w: bad %s", ErrUnreadable, part) }

func intAt(data []byte, i int) int64 { return int64(le.Uint64(data[8*i:])) }

func appendInts(out []byte, ints ...int64) []byte {
	for _, n := range ints {
		out = le.AppendUint64(out, uint64(n))
	}
	return out
}
