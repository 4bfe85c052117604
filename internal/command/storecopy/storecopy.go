// Package storecopy is sluice store copy, which merges every record of one store into another, and sluice store seal.
package storecopy

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/internal/config/stores"
	"github.com/sluice/sluice/internal/core"
	"github.com/sluice/sluice/internal/fleet"
	"github.com/sluice/sluice/internal/ledger"
	"github.com/sluice/sluice/internal/meter"
	"github.com/sluice/sluice/internal/store/claim"
	"github.com/sluice/sluice/internal/store/remote"
)

const progressInterval = time.Second

// Totals is what a copy has done.
type Totals struct {
	// Records counts those that the target now has, and Written those of them that it lacked or had otherwise.
	Records, Written int
	Overrides        int
	// LedgerRows counts those that were read from the ledger.
	LedgerRows int
}

// Run copies a store and its ledger, and writes its progress. Nothing is lost if it stops halfway, or is run again.
func Run(ctx context.Context, from, to End, progress io.Writer) (Totals, error) {
	if err := checkApart(from.Config, to.Config); err != nil {
		return Totals{}, err
	} else if from.KeySecret != "" && to.KeySecret != "" && from.KeySecret != to.KeySecret {
		return Totals{}, errors.New("the two stores have different key secrets, and no key can be moved from one secret to another")
	}
	// A store that is named by its URL takes the secret of the other.
	to.KeySecret, from.KeySecret = cmp.Or(to.KeySecret, from.KeySecret), cmp.Or(from.KeySecret, to.KeySecret)
	source, err := openSource(ctx, from.Config)
	if err != nil {
		return Totals{}, blame("read", from.Redacted(), err)
	}
	defer source.close()
	target, err := OpenStore(ctx, to.Config)
	if err != nil {
		return Totals{}, fmt.Errorf("%s: %w", to.Redacted(), err)
	}
	c := newCopying(target, to.Secret(), progress)
	c.fleet = fleet.NewCopy(from.Secret())
	if policy, _ := target.EvictionPolicy(ctx); policy != "" {
		fmt.Fprintf(progress, "warning: %s can evict what is copied, under its maxmemory-policy %s\n", to.Redacted(), policy)
	}
	err = blame("write to", to.Redacted(), fleet.CheckSecret(ctx, c.target, c.secret, func() (bool, error) { return target.HasKey(ctx, claim.HoldsHash) }))
	if err == nil {
		err = c.run(ctx, source, from.Redacted(), to.Redacted())
	}
	if ours, theirs := from.Ledger, to.Ledger; err == nil && ours.URL != "" && theirs.URL != "" && ours != theirs {
		c.LedgerRows, err = ledger.Copy(ctx, ours, theirs)
		err = blame("copy the ledger", ours.Redacted()+" to "+theirs.Redacted(), err)
	}
	if err == nil {
		err = blame("write to", to.Redacted(), c.fleet.Announce(ctx, c.target))
	}
	err = cmp.Or(err, target.Close(context.WithoutCancel(ctx)))
	switch empty := c.Records+c.Overrides+c.LedgerRows == 0; {
	case empty && err == nil:
		fmt.Fprintf(progress, "warning: %s has no records; check its database, prefix or table\n", from.Redacted())
	case empty && target.File() != nil && target.File().IsNew():
		// It must not pass for a backup.
		path, _ := to.Path() // it has been opened
		_ = os.Remove(path)
	}
	return c.Totals, err
}

type copying struct {
	Totals
	target   sluice.Backend
	store    *stores.Store
	secret   claim.Secret
	fleet    *fleet.Copy
	progress io.Writer
	shown    time.Time
}

func newCopying(target *stores.Store, secret claim.Secret, progress io.Writer) *copying {
	return &copying{target: fleet.RecordsOf(target.Store), store: target, secret: secret, progress: progress, shown: time.Now()}
}

// run reads the next page while it writes the last.
func (c *copying) run(outer context.Context, source source, from, to string) error {
	group, ctx := errgroup.WithContext(outer)
	pages := make(chan []remote.Listed, 1)
	group.Go(func() error {
		defer close(pages)
		return blame("read", from, source.list(ctx, func(page []remote.Listed) error {
			select {
			case pages <- page:
				return nil
			case <-ctx.Done():
				return ctx.Err()
			}
		}))
	})
	group.Go(func() error {
		for page := range pages {
			page, err := c.sift(page)
			if err != nil {
				return blame("read", from, err)
			}
			if err := c.write(ctx, page); err != nil {
				return blame("write to", to, err)
			}
		}
		return nil
	})
	if err := group.Wait(); err != nil {
		return err
	}
	overrides, err := c.fleet.Finish(outer, fleet.Encrypted(c.target, c.secret))
	c.Overrides = len(slices.DeleteFunc(overrides, func(o fleet.Override) bool { return o.Ended(time.Now()) }))
	return blame("write to", to, err)
}

func blame(doing, store string, err error) error {
	if errors.Is(err, fleet.ErrNeedsSecret) {
		return fmt.Errorf("cannot %s %s: %w, in a configuration file, and name that file in place of the URL", doing, store, err)
	} else if err != nil {
		return fmt.Errorf("cannot %s %s: %w", doing, store, err)
	}
	return nil
}

// sift returns the records of a page that are to be written, under the keys that they have in the target.
func (c *copying) sift(page []remote.Listed) (kept []remote.Listed, err error) {
	for _, record := range page {
		wanted := meter.Outlives(record.Value) && !strings.HasPrefix(record.Key, remote.ProbeName)
		if fleet.Owns(record.Key) {
			if wanted, err = c.fleet.Take(record.Key, record.Value); err != nil {
				return nil, err
			}
		}
		if wanted {
			record.Key = c.secret.Seal(record.Key)
			kept = append(kept, record)
		}
	}
	return distinct(kept), nil
}

// distinct sorts records as a Backend requires.
func distinct(records []remote.Listed) []remote.Listed {
	slices.SortFunc(records, func(a, b remote.Listed) int { return strings.Compare(a.Key, b.Key) })
	return slices.CompactFunc(records, func(a, b remote.Listed) bool { return a.Key == b.Key })
}

func (c *copying) write(ctx context.Context, page []remote.Listed) error {
	// A store may run an update several times.
	changed := map[*remote.Listed]bool{}
	err := c.update(ctx, page, func(theirs *remote.Listed, ours *sluice.Record) {
		if merge(theirs, ours); ours.Changed {
			changed[theirs] = true
		} else {
			delete(changed, theirs)
		}
	})
	if err != nil {
		return err
	}
	c.Records, c.Written = c.Records+len(page), c.Written+len(changed)
	if time.Since(c.shown) >= progressInterval {
		c.shown = time.Now()
		fmt.Fprintf(c.progress, "%d records so far\n", c.Records)
	}
	return ctx.Err()
}

// update runs fn on the target's record under each key of a page.
func (c *copying) update(ctx context.Context, page []remote.Listed, fn func(*remote.Listed, *sluice.Record)) error {
	keys := make([]string, len(page))
	for i := range page {
		keys[i] = page[i].Key
	}
	return c.store.UpdateEach(ctx, keys, func(i int, record *sluice.Record) { fn(&page[i], record) })
}

// merge changes the target's record, unless that wins as it is.
func merge(theirs *remote.Listed, ours *sluice.Record) {
	merged := meter.Merge(ours.Value, theirs.Value)
	if fleet.Owns(theirs.Key) {
		merged = fleet.Merge(theirs.Key, ours.Value, theirs.Value)
	}
	if !bytes.Equal(merged, ours.Value) {
		ours.Value, ours.TTL, ours.Changed = merged, theirs.TTL, true
		if !bytes.Equal(merged, theirs.Value) && !fleet.Owns(theirs.Key) {
			// It is a quota that has one store's count and the other's credit.
			ours.TTL = core.Duration(meter.MaxPeriod)
		}
	}
}
