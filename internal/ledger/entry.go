package ledger

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/sluice/sluice/internal/calendar"
	"github.com/sluice/sluice/internal/engine"
	"github.com/sluice/sluice/internal/store/claim"
)

const (
	maxKeyBytes   = 256
	maxLabelBytes = 128
	// maxSum is exact in JavaScript, and a thousand of them fit a bigint. A sum stops there.
	maxSum = 9_000_000_000_000_000
	// maxModels bounds those of one key, rule and day. Any more count as otherModels.
	maxModels   = 32
	otherModels = "(other)"
	// tailStarts are the characters that end a record's name in a stored key.
	tailStarts = ":#!"

	secondsPerDay = 24 * 60 * 60
)

// place is a day's row. Its JSON is a stored format.
type place struct {
	Key  string `json:"key"`
	Rule string `json:"rule"`
	// Start and End are in Unix seconds. Day counts from 1970, in the period's zone.
	Start int64  `json:"start"`
	End   int64  `json:"end"`
	Day   int64  `json:"day"`
	Plan  string `json:"plan,omitempty"`
	Model string `json:"model,omitempty"`

	Unit calendar.Unit `json:"unit"`
	// Store is the id of the one that has confirmed its changes, if that is known.
	Store int64 `json:"store,omitempty"`
}

// entry is what is to be added to a day's row, and so to its period's.
type entry struct {
	place
	Zone     string `json:"zone"`
	FirstDay int64  `json:"first_day"`
	// At is the Unix microsecond of the last request, at which the plan had Included. It is 0 if there was none.
	At       int64 `json:"at,omitempty"`
	Included int64 `json:"included,omitempty"`
	Sums     sums  `json:"sums"`
}

type sums engine.Sums

func (s *sums) add(more *sums) {
	for i, n := range more[:engine.SumChangedAt] {
		s[i] = min(max(s[i]+n, -maxSum), maxSum)
	}
	for i := engine.SumChangedAt; i < engine.SumCount; i++ {
		s[i] = max(s[i], more[i])
	}
}

func (s sums) MarshalJSON() ([]byte, error) {
	named := map[string]int64{}
	for i, n := range s {
		if n != 0 {
			named[sumNames[i]] = n
		}
	}
	return json.Marshal(named)
}

func (s *sums) UnmarshalJSON(data []byte) error {
	var named map[string]int64
	err := json.Unmarshal(data, &named)
	for name, n := range named {
		i := slices.Index(sumNames[:], name)
		if i < 0 || n < -maxSum || n > maxSum {
			return fmt.Errorf("the sum %.40q is unknown or out of range", name)
		}
		s[i] = n
	}
	return err
}

// take adds a later or an earlier entry of the same period.
func (e *entry) take(other *entry) {
	if e.Sums.add(&other.Sums); other.At > e.At {
		e.At, e.Included, e.Plan, e.Zone = other.At, other.Included, other.Plan, other.Zone
	}
}

// merged adds up the entries that compare as equal. Its order keeps two replicas from locking each other out.
func merged(entries []entry, compare func(a, b *entry) int) (all []*entry) {
	sorted := make([]*entry, len(entries))
	for i := range entries {
		sorted[i] = &entries[i]
	}
	slices.SortFunc(sorted, compare)
	for i, e := range sorted {
		if i == 0 || compare(sorted[i-1], e) != 0 {
			all = append(all, e)
			continue
		}
		sum := *all[len(all)-1]
		sum.take(e)
		all[len(all)-1] = &sum
	}
	return all
}

func byRule(a, b *entry) int {
	if order := strings.Compare(a.Key, b.Key); order != 0 {
		return order
	}
	return strings.Compare(a.Rule, b.Rule)
}

func byQuota(a, b *entry) int {
	return cmp.Or(byRule(a, b), cmp.Compare(a.Unit, b.Unit), cmp.Compare(a.Start, b.Start), cmp.Compare(a.End, b.End), cmp.Compare(a.Store, b.Store))
}

func byPeriod(a, b *entry) int {
	return cmp.Or(byRule(a, b), cmp.Compare(a.Start, b.Start), cmp.Compare(a.End, b.End))
}

func byPlace(a, b *entry) int {
	if order := byPeriod(a, b); order != 0 {
		return order
	}
	return cmp.Or(cmp.Compare(a.Day, b.Day), strings.Compare(a.Plan, b.Plan), strings.Compare(a.Model, b.Model))
}

func dayOf(micros int64, zone *time.Location) int64 {
	at := time.UnixMicro(micros).In(zone)
	_, offset := at.Zone()
	return (at.Unix() + int64(offset)) / secondsPerDay
}

// isText reports whether both databases take some text, and a terminal does not obey it.
func isText(s string) bool { return utf8.ValidString(s) && !strings.ContainsFunc(s, unicode.IsControl) }

// AsLabel makes a name, such as that of a model, short text.
func AsLabel(s string) string {
	if s = s[:min(len(s), maxLabelBytes)]; isText(s) {
		return s
	}
	return strings.Map(func(r rune) rune {
		if unicode.IsControl(r) || r == utf8.RuneError {
			return '?'
		}
		return r
	}, s)
}

// spell returns a key as the ledger has it. One that is too long, is no text, or holds a hash that the store's secret
// protects is spelled as the end of its quota's stored key, from which the quota can still be restored.
func (l *Ledger) spell(rule string, unit calendar.Unit, key string) string {
	if key != "" && len(key) <= maxKeyBytes && isText(key) && !isTail(key) && (l.Secret == nil || !strings.Contains(key, ":sha256-")) {
		return key
	}
	stored := claim.StoredKey(rule, string(unit), key, l.Secret)
	return stored[strings.IndexAny(stored, tailStarts):]
}

func isTail(key string) bool { return strings.IndexAny(key, tailStarts) == 0 }

// Spellings returns each way in which the ledger may have a canonical key under a rule's stored name.
func (l *Ledger) Spellings(rule, key string) (all []string) {
	if isTail(key) && isText(key) {
		all = append(all, key)
	}
	for _, unit := range calendar.Units {
		all = append(all, l.spell(rule, unit, key))
	}
	return slices.Compact(all)
}

// storedKey is the reverse of spell.
func (l *Ledger) storedKey(rule string, unit calendar.Unit, spelled string) string {
	if isTail(spelled) {
		return l.Secret.Seal(claim.StoredName(rule, string(unit)) + spelled)
	}
	return claim.StoredKey(rule, string(unit), spelled, l.Secret)
}
