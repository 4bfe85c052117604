package meter

import "slices"

// Ban bans a key for Lasts, at its Capacity'th offence within Period. Its numbers are the times of the
// offences that may still count, oldest first. What is left of a ban is stored as the record's pause.
const Ban Kind = 6

// MaxOffences bounds the refusals that it can take to earn a ban.
const MaxOffences = 1000

func init() { kinds[Ban] = kindInfo{name: "ban", tally: banKind{}} }

type banKind struct{ usual }

func (banKind) size() int                { return 0 }
func (banKind) wait(record, int64) int64 { return 0 }

// stores is seldom true, as nearly every request only reads a ban.
func (banKind) stores(verb Verb, found bool) bool { return verb == Offend || found && verb == Reset }

// read gives the largest balance, since a ban has no tokens to run out of.
func (banKind) read(r record) Reading { return Reading{Left: MaxBalance, Used: int64(len(r.list()))} }

func (banKind) retention(r record) int64 {
	offences := r.list()
	if len(offences) == 0 {
		return 0
	}
	return r.limit.Period - min(r.At-offences[len(offences)-1], r.limit.Period)
}

// recentOffences returns those that still count.
func recentOffences(r record) []int64 {
	offences := r.list()
	for len(offences) > 0 && r.At-offences[0] >= r.limit.Period {
		offences = offences[1:]
	}
	return offences
}

// judge refuses a banned key at once, however long its caller would wait. The result of an Offend has
// Taken 1 if it begins a ban.
func (banKind) judge(r record, op Op) Result {
	switch {
	case op.Verb.Has(Refusable | Waits):
		return r.verdict(op, 0)
	case op.Verb == Offend && r.Pause == 0 && int64(len(recentOffences(r)))+1 >= r.limit.Capacity:
		return Result{OK: true, Taken: 1}
	default:
		return Result{OK: true, Taken: op.spends()}
	}
}

func (banKind) commit(r record, op Op, result Result) {
	switch {
	case op.Verb == Reset:
		*r.State = State{At: r.At}
	case op.Verb == Offend && result.Taken > 0:
		*r.State = State{At: r.At, Pause: r.limit.Lasts}
	case op.Verb == Offend && r.Pause == 0:
		r.setList(append(slices.Clip(recentOffences(r)), r.At))
	}
}

func (banKind) shift(r record, by int64) {
	for i := range r.list() {
		r.list()[i] += by
	}
}

func (banKind) valid(r record) bool {
	return len(r.list()) < MaxOffences && !slices.ContainsFunc(r.list(), func(t int64) bool { return !within(t, -MaxInstant, r.At) })
}
