package remote

import (
	"context"
	"errors"
	"time"
)

// ListedPerPage is about how many records a Lister reads at once.
const ListedPerPage = 1000

// Listed is a stored record of any kind.
type Listed struct {
	Key   string
	Value []byte
	TTL   time.Duration
}

// Lister is a store that can list its records.
type Lister interface {
	// List calls each with one page after another. A record that exists throughout is in at least one.
	List(ctx context.Context, each func([]Listed) error) error
}

// ListInOrder is List for a store that can read the records whose keys follow some key.
func ListInOrder(each func([]Listed) error, read func(after string, most int) ([]Listed, error)) error {
	for after := ""; ; {
		page, err := read(after, ListedPerPage)
		if err != nil || len(page) == 0 {
			return err
		}
		after = page[len(page)-1].Key
		if err := each(page); err != nil {
			return err
		}
	}
}

// ErrMayNotList is the error of a Redis user who lacks the rights.
var ErrMayNotList = errors.New("this user may not list keys; give it +scan +pttl")
