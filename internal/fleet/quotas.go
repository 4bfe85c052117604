package fleet

import (
	"context"
	"slices"

	"github.com/sluice/sluice"
)

const quotasKey = keyPrefix + "quotas"

// EditQuotas changes the store's list of the names under which rules have kept quotas in it. It may call edit
// several times.
func EditQuotas(ctx context.Context, records sluice.Backend, edit func(names []string) ([]string, error)) error {
	return update(ctx, records, []string{quotasKey}, func(records []sluice.Record) error {
		before, err := decode[[]string](records[0].Value)
		if err != nil {
			return err
		}
		after, err := edit(slices.Clone(before))
		if slices.Sort(after); err == nil && len(before)+len(after) > 0 {
			write(&records[0], encode(slices.Compact(after)), longTTL)
		}
		return err
	})
}

// Quotas returns the names that EditQuotas has left.
func Quotas(ctx context.Context, records sluice.Backend) ([]string, error) {
	value, err := Read(ctx, records, quotasKey)
	if err != nil {
		return nil, err
	}
	return decode[[]string](value)
}
