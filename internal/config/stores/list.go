package stores

import (
	"context"
	"errors"
	"slices"

	"github.com/sluice/sluice/internal/core"
	"github.com/sluice/sluice/internal/filestore"
	"github.com/sluice/sluice/internal/store/remote"
)

// ErrCannotList is the error of a data grid.
var ErrCannotList = errors.New("this store cannot list its keys")

var errFound = errors.New("the key is found")

// List implements remote.Lister.
func (s *Store) List(ctx context.Context, each func([]remote.Listed) error) error {
	if s.File() != nil {
		reader, err := filestore.Read(s.path)
		if err != nil {
			return err
		}
		defer reader.Close()
		return reader.List(ctx, each)
	}
	if backend := (*core.Store)(s.Store).Backend(); backend != nil {
		if lister, ok := backend.Driver().(remote.Lister); ok {
			return lister.List(ctx, each)
		}
	}
	return ErrCannotList
}

// HasKey reports whether the store has a record whose key is wanted. It may read them all.
func (s *Store) HasKey(ctx context.Context, wanted func(key string) bool) (bool, error) {
	err := s.List(ctx, func(page []remote.Listed) error {
		if slices.ContainsFunc(page, func(record remote.Listed) bool { return wanted(record.Key) }) {
			return errFound
		}
		return nil
	})
	if errors.Is(err, errFound) {
		return true, nil
	}
	return false, err
}
