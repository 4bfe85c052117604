package ledger

import (
	"encoding/json"

	"github.com/sluice/sluice/internal/engine"
	"github.com/sluice/sluice/internal/store/claim"
)

// bookmark is an entry with no sums, which leads the process that charges the store for an outage back to the row of that
// usage. Only the store knows how much of it is credit or overage.
type bookmark struct {
	entry
	Shorter bool `json:"shorter,omitempty"`
}

// Bookmark implements fallback.Bills. l may be nil.
func (l *Ledger) Bookmark(bill claim.Listener) json.RawMessage {
	account, found := engine.AccountOf(bill)
	if l == nil || !found {
		return nil
	}
	data, _ := json.Marshal(bookmark{blankEntry(l.placeOf(&account), &account), account.Shorter}) // it holds nothing that cannot be encoded
	return data
}

// Resume implements fallback.Bills. l may be nil.
func (l *Ledger) Resume(data json.RawMessage) claim.Listener {
	r := resumed{ledger: l}
	if l == nil || json.Unmarshal(data, &r.blank) != nil || r.blank.isDamaged() {
		return nil
	}
	return engine.PostedBill(&r, r.blank.Shorter)
}

// resumed is an engine.Ledger that has one row.
type resumed struct {
	ledger *Ledger
	blank  bookmark
}

func (r *resumed) Post(a engine.Account, more *engine.Sums) {
	r.ledger.post(r.blank.place, func() entry { return r.blank.entry }, &a, more)
}
