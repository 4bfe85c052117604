package app

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sluice/sluice/internal/core"
	"github.com/sluice/sluice/internal/engine"
	"github.com/sluice/sluice/internal/fleet"
	"github.com/sluice/sluice/internal/money"
	"github.com/sluice/sluice/internal/request"
)

// mostLogged bounds the lines that one batch of other replicas' changes is logged with.
const mostLogged = 100

// liveOverrides puts the fleet's overrides in force on this replica.
type liveOverrides struct {
	shared *fleet.Overrides
	// known is set once the store's have been in force.
	known atomic.Bool

	mu sync.Mutex
	// applied is the version of shared that is in force, until the time next, if that is set.
	applied uint64
	next    time.Time
	// inForce has the revision of each override that is in force.
	inForce map[[2]string]int64
	// parsed keeps one policy for each text, and so keeps the rules' budgets for it.
	parsed map[string]*core.Policy
}

// KnowsOverrides is false until the store's have been read.
func (a *App) KnowsOverrides() bool { return a.overrides.known.Load() }

// Overrides returns the run-time overrides that have not ended, sorted by rule and key. The store has them
// under their rule's stored name, and callers of these methods use its present one.
func (a *App) Overrides() []fleet.Override {
	now, renamed := time.Now(), map[string]string{}
	for _, r := range a.Current().Config.Rules {
		renamed[r.StoredName()] = r.Name
	}
	all := slices.DeleteFunc(a.overrides.shared.All(), func(o fleet.Override) bool { return o.Ended(now) })
	for i := range all {
		all[i].Rule = cmp.Or(renamed[all[i].Rule], all[i].Rule)
	}
	slices.SortStableFunc(all, func(x, y fleet.Override) int { return cmp.Compare(x.Rule, y.Rule) })
	return all
}

// Override returns a key's run-time override, unless that has ended.
func (a *App) Override(rule, key string) (fleet.Override, bool) {
	o, found := a.overrides.shared.Find(a.storedName(rule), key)
	o.Rule = rule
	return o, found && !o.Ended(time.Now())
}

func (a *App) storedName(rule string) string {
	if found := a.Current().ByName[rule]; found != nil {
		return found.StoredName()
	}
	return rule
}

// PutOverride stores an override that lasts for ttl, or for good if that is 0. With no Limits, it
// removes one. It returns once the change is in force on this replica.
func (a *App) PutOverride(ctx context.Context, o fleet.Override, ttl time.Duration) (fleet.Override, error) {
	now, rule := time.Now(), o.Rule
	if ttl > 0 {
		o.Until = now.Add(ttl).UnixMilli()
	} else if o.Limits != nil && a.lacksFile.Load() {
		return o, ErrCannotKeep
	}
	o.Rule = a.storedName(rule)
	o, err := a.overrides.shared.Put(ctx, o, now)
	if o.Rule = rule; err == nil {
		a.refreshOverrides()
		a.fleet.wake()
		a.spoolOverrides()
	}
	return o, err
}

// refreshOverrides applies what has changed, and returns when an override next ends, if any does.
func (a *App) refreshOverrides() (next time.Time) {
	l := &a.overrides
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.applied != l.shared.Version() || !l.next.IsZero() && !time.Now().Before(l.next) {
		a.applyOverrides(a.Current())
	}
	return l.next
}

// applyOverrides gives a generation's rules their run-time overrides. The caller holds a.overrides.mu. An
// override of an unknown rule is skipped, since another replica's file may have that rule.
func (a *App) applyOverrides(gen *Generation) {
	l, now := &a.overrides, time.Now()
	l.applied, l.next = l.shared.Version(), time.Time{}
	byRule, parsed, inForce := map[string]*engine.Overrides{}, map[string]*core.Policy{}, map[[2]string]int64{}
	for _, o := range l.shared.All() {
		if o.Rule == EveryRoute && o.Ended(now) {
			continue
		}
		if byRule[o.Rule] == nil {
			byRule[o.Rule] = &engine.Overrides{}
		}
		if o.Ended(now) {
			byRule[o.Rule].AddEnded(o.Key)
			continue
		}
		if until := time.UnixMilli(o.Until); o.Until != 0 && (l.next.IsZero() || until.Before(l.next)) {
			l.next = until
		}
		text := strings.Join(o.Limits, ",")
		if parsed[text] = cmp.Or(parsed[text], l.parsed[text]); parsed[text] == nil {
			parsed[text], _ = request.ParseOverride(o.Limits...) // a later release may have set a limit that this one cannot read
		}
		if parsed[text] != nil {
			byRule[o.Rule].Add(o.Key, parsed[text])
			inForce[[2]string{o.Rule, o.Key}] = o.Revision
		}
	}
	gen.blocks.Store(byRule[EveryRoute])
	for _, rule := range gen.ByName {
		own := byRule[rule.StoredName()]
		if everywhere := byRule[EveryRoute]; everywhere != nil {
			own = cmp.Or(own, &engine.Overrides{})
			own.Everywhere = everywhere
		}
		rule.SetLive(own)
	}
	a.logOverrides(l.inForce, inForce)
	l.parsed, l.inForce = parsed, inForce
}

func (a *App) logOverrides(before, after map[[2]string]int64) {
	changes := 0
	logChanges := func(message string, in map[[2]string]int64, changed func(name [2]string) bool) {
		for name := range in {
			if changed(name) {
				if changes++; changes <= mostLogged {
					a.Logger.Info(message, "rule", strings.TrimSuffix(name[0], money.Suffix), "key", a.Logged(name[1]))
				}
			}
		}
	}
	logChanges("override in force", after, func(name [2]string) bool { return before[name] != after[name] })
	logChanges("override ended", before, func(name [2]string) bool { return after[name] == 0 })
	if changes > mostLogged {
		a.Logger.Info("more overrides have begun or ended", "count", changes-mostLogged)
	}
}
