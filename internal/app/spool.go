package app

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/sluice/sluice/internal/config"
	"github.com/sluice/sluice/internal/config/stores"
	"github.com/sluice/sluice/internal/core"
	"github.com/sluice/sluice/internal/durations"
	"github.com/sluice/sluice/internal/meter"
	"github.com/sluice/sluice/internal/spool"
)

// This file lets a replica's overrides, share and debts outlast its process while its store is down.

// spooling is the application's use of its spool. Its folder is empty if it has none.
type spooling struct {
	folder spool.Folder
	debts  *spool.File
	// overrides names a file, and recalled is set if the start found that.
	overrides string
	recalled  bool
	// replicas names a file that has the size of the fleet, in decimal. It is written when that is no longer size.
	replicas string
	size     int
	warnings durations.LogPacer

	mu sync.Mutex
	// written is one more than the version of the overrides in their file.
	written uint64
}

// openSpool comes before the first generation, which then has the overrides that it recalls.
func (a *App) openSpool(cfg *config.Config) {
	if kind, _ := (stores.Config{URL: cfg.Usage.URL}).Kind(); kind != stores.Postgres && !a.SharesStore() {
		return
	}
	s, paths := &a.spool, []string{strings.TrimSuffix(cfg.DefaultFile, ".db") + ".spool"}
	// A configuration's own folder is often read-only.
	if cache, err := os.UserCacheDir(); err == nil {
		paths = append(paths, filepath.Join(cache, "sluice", filepath.Base(paths[0])))
	}
	var err error
	if s.folder, err = spool.Open(paths...); err != nil {
		a.Logger.Warn("cannot keep a spool, so a restart in an outage loses overrides and unsent charges; set SLUICE_STATE_DIR", "error", err)
		return
	} else if !a.SharesStore() {
		return
	}
	store := []string{cfg.Store.Redacted(), cfg.Store.MasterName, cfg.Store.Prefix, cfg.Store.Table}
	s.debts, s.overrides = s.folder.File(spool.Name("debts", store...)), spool.Name("overrides", store...)
	s.replicas, s.size = spool.Name("replicas", store...), 1
	text, _ := s.folder.Read(s.replicas) // a lone replica writes none
	if size, err := strconv.Atoi(string(text)); err == nil && size > 0 {
		s.size, a.fleet.census.Recalled = size, size
		(*core.Store)(a.store.Store).Fallback().SetReplicas(cmp.Or(cfg.Store.Replicas, size))
	}
	snapshot, err := s.folder.Read(s.overrides)
	if err == nil {
		err = a.overrides.shared.Recall(snapshot, cfg.Store.Secret())
	}
	if s.recalled = err == nil; !errors.Is(err, fs.ErrNotExist) {
		a.warnOfSpool(err)
	}
}

func (a *App) warnOfSpool(err error) {
	if err != nil && a.spool.warnings.DueEvery(time.Minute) {
		a.Logger.Warn("cannot use a file of the spool", "folder", a.spool.folder, "error", err)
	}
}

func (a *App) spoolOverrides() {
	s, shared := &a.spool, a.overrides.shared
	s.mu.Lock()
	defer s.mu.Unlock()
	if version := shared.Version() + 1; s.overrides != "" && shared.Known() && version != s.written {
		err := s.folder.Write(s.overrides, shared.Snapshot(a.Current().Config.Store.Secret()))
		if a.warnOfSpool(err); err == nil {
			s.written = version
		}
	}
}

func (a *App) statement() []byte { return (*core.Store)(a.store.Store).Fallback().Statement(a.ledger) }

func (a *App) spoolDebts(context.Context) error {
	s := &a.spool
	a.warnOfSpool(s.debts.Refresh(a.statement))
	// A replica that starts in an outage would otherwise take the whole of each limit for its share.
	if size := (*core.Store)(a.store.Store).Fallback().Replicas(); s.replicas != "" && size != s.size {
		s.size = size
		a.warnOfSpool(s.folder.Write(s.replicas, []byte(strconv.Itoa(size))))
	}
	return nil
}

// leaveDebts comes before the store is closed, which drops its settlements. Whatever that still pays has a receipt.
// release comes after that. An heir who paid first would use a lower number, which does not stop the owner's.
func (a *App) leaveDebts() (release func()) {
	a.warnOfSpool(a.spool.debts.Save(a.statement))
	return a.spool.debts.Close
}

// adoptDebts pays what any process on the same spool has ended without paying.
func (a *App) adoptDebts(ctx context.Context) error {
	if !a.store.Stats().Up {
		return nil
	}
	err := a.spool.debts.Adopt(func(statement []byte) error {
		err := (*core.Store)(a.store.Store).Fallback().Pay(ctx, statement, a.ledger)
		if errors.Is(err, meter.ErrUnreadable) {
			return spool.ErrDamaged
		}
		return err
	})
	// Any other error is the store's, and the next try mends it.
	if errors.Is(err, spool.ErrDamaged) || errors.Is(err, fs.ErrPermission) {
		a.warnOfSpool(err)
	}
	return nil
}
