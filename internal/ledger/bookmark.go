package ledger

import (
	"encoding/json"

	"github.com/sluice/sluice/internal/engine"
	"github.com/sluice/sluice/internal/store/claim"
)

// Only the store knows how much of an outage's usage is credit or overage. A bookmark is an entry with no sums,
// which leads the process that charges the store back to the row of that usage.

// Bookmark implements fallback.Bills. l may be nil.
func (l *Ledger) Bookmark(bill claim.Listener) json.RawMessage {
	account, found := engine.AccountOf(bill)
	if l == nil || !found {
		return nil
	}
	data, _ := json.Marshal(blankEntry(l.placeOf(&account), &account)) // it holds nothing that cannot be encoded
	return data
}

// Resume implements fallback.Bills. l may be nil.
func (l *Ledger) Resume(bookmark json.RawMessage) claim.Listener {
	r := resumed{ledger: l}
	if l == nil || json.Unmarshal(bookmark, &r.blank) != nil || r.blank.isDamaged() {
		return nil
	}
	return engine.PostedBill(&r)
}

// resumed is an engine.Ledger that has one row.
type resumed struct {
	ledger *Ledger
	blank  entry
}

func (r *resumed) Post(a engine.Account, more *engine.Sums) {
	r.ledger.post(r.blank.place, func() entry { return r.blank }, &a, more)
}
