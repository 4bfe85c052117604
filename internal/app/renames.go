package app

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/sluice/sluice/internal/config"
	"github.com/sluice/sluice/internal/config/stores"
	"github.com/sluice/sluice/internal/fleet"
	"github.com/sluice/sluice/internal/money"
	"github.com/sluice/sluice/internal/spool"
	"github.com/sluice/sluice/internal/store/remote"
)

// refusedMark comes before a name in a store's list of quotas, if a replica has served under that name and was then
// refused. No name has a control character.
const refusedMark = "\t"

var errRenamed = errors.New("every key's usage would start again from 0")

// hasNamedQuota leaves out Envoy's calendar months, which are stored by their domain and not by their rule.
func hasNamedQuota(r *config.Rule) bool { return r.HasQuota && r.Window == "" }

// quotaNames returns the names under which a configuration's quotas are stored.
func quotaNames(cfg *config.Config) (names []string) {
	for _, r := range cfg.Rules {
		if hasNamedQuota(r) {
			names = append(names, r.StoredName())
		}
	}
	return names
}

// rename is a quota that a configuration drops and one that it adds, without saying whether the two are the same.
type rename struct {
	dropped string
	added   *config.Rule
}

func (r rename) refusal() error {
	return fmt.Errorf("%s: no rule keeps the quota that is stored as %q, and the rule %q starts a new one, so %w. "+
		"To keep the usage, give that rule stored_as: %[2]s. If it is a new quota, give it stored_as: %[3]s",
		r.added.At, strings.TrimSuffix(r.dropped, money.Suffix), r.added.Name, errRenamed)
}

func findRenames(before []string, next *config.Config) (found []rename) {
	for _, stored := range before {
		// A rule that changes its unit starts afresh, and so does one in another unit than the quota that is gone.
		name, inMoney := strings.CutSuffix(stored, money.Suffix)
		if next.StoredRule(name) != nil || next.StoredRule(name+money.Suffix) != nil || strings.HasPrefix(name, refusedMark) {
			continue
		}
		for _, r := range next.Rules {
			if hasNamedQuota(r) && r.Money == inMoney && r.StoredAs != r.Name && !slices.Contains(before, r.StoredName()) {
				found = append(found, rename{stored, r})
			}
		}
	}
	return found
}

func checkRenames(before []string, next *config.Config) error {
	if found := findRenames(before, next); found != nil {
		return found[0].refusal()
	}
	return nil
}

// servedFile names the spool's file of the quotas that the replica has last kept in its store, one on each line.
// It is empty if there is no spool.
func (a *App) servedFile() string {
	if a.spool.folder == "" {
		return ""
	}
	return spool.Name("quotas", a.store.Address)
}

// hasServed knows that a quota is not new, even if its store has lost the list and another service has begun a new one.
func (a *App) hasServed(quota string) bool {
	if a.servedFile() == "" {
		return false
	}
	names, _ := a.spool.folder.Read(a.servedFile()) // a new replica has none
	return slices.Contains(strings.Split(string(names), "\n"), quota)
}

// checkSharedRenames is checkRenames for the quotas that a shared store lists, which may be other services' too.
// It passes a rename that would lose nothing, and a quota that an earlier release has kept without listing it.
// has reports whether the store has records of a quota. late says that the replica has been serving without the store.
func (a *App) checkSharedRenames(ctx context.Context, listed []string, cfg *config.Config, late bool, has func(string) (bool, error)) error {
	records := fleet.RecordsOf(a.store.Store)
	for _, r := range findRenames(listed, cfg) {
		name := r.added.StoredName()
		if a.hasServed(name) {
			continue
		}
		used, err := has(r.dropped)
		if err == nil && used && !late && !slices.Contains(listed, refusedMark+name) {
			var older bool
			older, err = has(name)
			used = !older
		}
		switch {
		case errors.Is(err, stores.ErrCannotList) || errors.Is(err, remote.ErrMayNotList):
			return r.refusal()
		case err != nil:
			return err
		case used && late:
			// What it has charged meanwhile must not pass for an earlier release's at the next start.
			return cmp.Or(fleet.EditQuotas(ctx, records, func(names []string) ([]string, error) { return append(names, refusedMark+name), nil }), r.refusal())
		case used:
			return r.refusal()
		}
	}
	return nil
}

// admitQuotas tells the store of a configuration's quotas. earlier is the configuration that it has replaced, if any.
// It refuses a rename that a gateway's own file shows. admitStoredKeys does that for a shared store.
func (a *App) admitQuotas(cfg, earlier *config.Config) (renamed error) {
	records := fleet.RecordsOf(a.store.Store)
	if !a.SharesStore() {
		// The file reports its own failures.
		_ = fleet.EditQuotas(context.Background(), records, func(names []string) ([]string, error) {
			if earlier == nil {
				renamed = checkRenames(names, cfg)
			}
			return quotaNames(cfg), renamed
		})
		return renamed
	}
	var gone []string
	if earlier != nil {
		gone = quotaNames(earlier)
	}
	if !cfg.HasQuota() && gone == nil {
		return nil
	}
	a.fleet.running.Go(func() {
		// A quota that is listed passes for one of this release.
		select {
		case <-a.keysFit:
		case <-a.fleet.ctx.Done():
			return
		}
		if file := a.servedFile(); file != "" {
			a.warnOfSpool(a.spool.folder.Write(file, []byte(strings.Join(quotaNames(cfg), "\n"))))
		}
		// It tries until the store answers, since a quota that is not listed could be renamed unnoticed.
		for fleet.EditQuotas(a.fleet.ctx, records, func(names []string) ([]string, error) {
			return append(slices.DeleteFunc(names, func(name string) bool { return slices.Contains(gone, name) }), quotaNames(cfg)...), nil
		}) != nil {
			select {
			case <-time.After(recheckKeysIn):
			case <-a.fleet.ctx.Done():
				return
			}
		}
	})
	return nil
}
