package fleet

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/internal/store/claim"
)

// Owns reports whether a stored key is one of this package's.
func Owns(key string) bool {
	return strings.HasPrefix(key, keyPrefix) || strings.HasPrefix(key, markPrefix)
}

// Copy takes one store's records of the fleet to another. Overrides go in one by one, since both stores may
// have some. The replicas' reports and the marks stay behind.
type Copy struct {
	secret claim.Secret
	taken  *Overrides
	// lineages are those of the source, by their tables.
	lineages map[string]Lineage
}

// NewCopy returns a copy from a store that may be written under a secret.
func NewCopy(secret claim.Secret) *Copy {
	return &Copy{secret: secret, taken: NewOverrides(nil), lineages: map[string]Lineage{}}
}

// Take is given each record that the package Owns. It reports whether the caller is to write that, with Merge.
func (c *Copy) Take(key string, value []byte) (write bool, _ error) {
	if table, found := strings.CutPrefix(key, lineageKey); found {
		c.lineages[table], _ = decode[Lineage](value) // one that cannot be read names no store
	}
	var number int
	if _, err := fmt.Sscanf(key, indexKey+"/%d", &number); err != nil || number < 0 || number >= shardCount {
		return key == quotasKey || strings.HasPrefix(key, termsPrefix), nil
	}
	if c.secret != nil {
		value = decrypt(cipherOf(c.secret), value)
	}
	found, err := decode[shard](value)
	switch {
	case bytes.HasPrefix(value, []byte(encryptedTag)) && c.secret == nil:
		return false, ErrNeedsSecret
	case bytes.HasPrefix(value, []byte(encryptedTag)):
		return false, ErrOtherSecret
	case err != nil:
		return false, fmt.Errorf("%s: %w", key, err)
	}
	c.taken.adopt([]int{number}, []shard{found})
	return false, nil
}

// Finish writes the overrides to a store, and returns them.
func (c *Copy) Finish(ctx context.Context, to sluice.Backend) ([]Override, error) {
	taken := c.taken.All()
	c.taken.records = to
	return taken, c.taken.Sync(ctx)
}

// Announce comes last. It tells the target whose counts it has got, and how old they are, so that a ledger can correct them.
func (c *Copy) Announce(ctx context.Context, to sluice.Backend) error {
	for table, source := range c.lineages {
		_, err := EditLineage(ctx, to, table, func(l *Lineage) {
			l.Owe(append(source.Copied, source.ID)...)
			l.Written = min(cmp.Or(l.Written, source.Written), source.Written)
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// Merge returns what a store that has ours under a key should keep, when it is given theirs.
func Merge(key string, ours, theirs []byte) []byte {
	if key == quotasKey {
		a, _ := decode[[]string](ours) // a list that cannot be read names nothing
		b, _ := decode[[]string](theirs)
		return encode(slices.Compact(slices.Sorted(slices.Values(append(a, b...)))))
	}
	a, _ := decode[termsRecord](ours) // terms that cannot be read count as the earlier
	b, _ := decode[termsRecord](theirs)
	if len(ours) == 0 || b.Written > a.Written && !isOfLaterFormat(ours) {
		return theirs
	}
	return ours
}
