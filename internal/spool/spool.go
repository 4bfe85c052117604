// Package spool keeps on a replica's own disk what must outlast its process while a server is down.
//
// Any number of processes may share a folder. Each locks the files that it writes, and the lock ends with the
// process. So a file that is not locked is an orphan, which any of them may adopt.
package spool

import (
	"cmp"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"time"
)

const (
	// Interval is how often to Refresh a file, so that a process that is killed loses under a second.
	Interval = 400 * time.Millisecond
	// A Refresh rests this many times as long as the last one took, however large the file is.
	restFactor = 10

	draftPrefix = "draft-"
	// A draft of this age is from a process that was killed as it wrote.
	draftLasts = time.Hour
)

// ErrDamaged marks an orphan that no later try could use.
var ErrDamaged = errors.New("it is damaged, or is from a later release")

// Folder is a path. Only its owner can read it.
type Folder string

// Open returns the first of some folders in which it can write. It makes that one if need be.
func Open(paths ...string) (_ Folder, err error) {
	for _, path := range paths {
		folder := Folder(path)
		failure := folder.Write(draftPrefix+"probe", nil)
		if failure == nil {
			_ = os.Remove(folder.path(draftPrefix + "probe")) // another process may have done so
			folder.sweep()
			return folder, nil
		}
		err = cmp.Or(err, failure)
	}
	return "", err
}

// Name returns that of some kind of file, for one server. So nothing reaches a server that it was not meant for.
func Name(kind string, server ...string) string {
	sum := sha256.Sum256([]byte(strings.Join(server, "\x00")))
	return fmt.Sprintf("%s-%x", kind, sum[:8])
}

func (f Folder) path(name string) string { return filepath.Join(string(f), name) }

func (f Folder) list(prefix string) (paths []string) {
	entries, _ := os.ReadDir(string(f)) // the next write reports a folder that is broken
	for _, entry := range entries {
		if strings.HasPrefix(entry.Name(), prefix) {
			paths = append(paths, f.path(entry.Name()))
		}
	}
	return paths
}

func (f Folder) sweep() {
	for _, path := range f.list(draftPrefix) {
		if info, err := os.Stat(path); err == nil && time.Since(info.ModTime()) > draftLasts {
			_ = os.Remove(path) // it only takes room
		}
	}
}

// Read returns what Write has left under a name.
func (f Folder) Read(name string) ([]byte, error) { return os.ReadFile(f.path(name)) }

// Write replaces a file that all the processes share.
func (f Folder) Write(name string, data []byte) error {
	file, err := f.replace(name, data)
	if err != nil {
		return err
	}
	return file.Close()
}

// replace changes a file in one step, and returns it locked.
func (f Folder) replace(name string, data []byte) (*os.File, error) {
	if err := os.MkdirAll(string(f), 0o700); err != nil {
		return nil, err
	}
	draft, err := os.CreateTemp(string(f), draftPrefix)
	if err != nil {
		return nil, err
	}
	_, err = draft.Write(data)
	if err = cmp.Or(err, lock(draft), draft.Sync()); err == nil {
		err = os.Rename(draft.Name(), f.path(name))
	}
	if err != nil {
		return nil, errors.Join(err, draft.Close(), os.Remove(draft.Name()))
	}
	return draft, nil
}

// File is one process's file of some name. It exists only while it has data. A nil File keeps nothing.
type File struct {
	folder Folder
	// own is stem and a random ending.
	stem, own string

	mu     sync.Mutex
	held   *os.File
	sum    [sha256.Size]byte
	due    time.Time
	closed bool
}

// File returns nil if f is empty.
func (f Folder) File(name string) *File {
	if f == "" {
		return nil
	}
	return &File{folder: f, stem: name + ".", own: name + "." + rand.Text()}
}

// Exists reports whether the last Save has left data.
func (f *File) Exists() bool {
	if f == nil {
		return false
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.held != nil
}

// Save replaces the file with what snapshot returns. A failure removes it, since its old data could count twice.
func (f *File) Save(snapshot func() []byte) error { return f.save(snapshot, true) }

// Refresh is Save, unless the last one was too slow to repeat yet.
func (f *File) Refresh(snapshot func() []byte) error { return f.save(snapshot, false) }

func (f *File) save(snapshot func() []byte, must bool) (err error) {
	if f == nil {
		return nil
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	start := time.Now()
	if f.closed || !must && start.Before(f.due) {
		return nil
	}
	data := snapshot()
	f.due = time.Now().Add(restFactor * time.Since(start))
	sum, old := sha256.Sum256(data), f.held
	if old != nil && sum == f.sum {
		return nil
	}
	if f.held, f.sum = nil, sum; len(data) > 0 {
		f.held, err = f.folder.replace(f.own, data)
	}
	if old == nil {
		return err
	} else if f.held == nil {
		err = errors.Join(err, os.Remove(f.folder.path(f.own)))
	}
	return errors.Join(err, old.Close())
}

// Close leaves the file as an orphan.
func (f *File) Close() {
	if f == nil {
		return
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.closed = true; f.held != nil {
		f.held.Close()
	}
}

// Adopt calls use with each orphan of f's name, and removes it if that succeeds. use must be safe to repeat.
func (f *File) Adopt(use func(data []byte) error) (err error) {
	if f == nil {
		return nil
	}
	for _, path := range f.folder.list(f.stem) {
		if failure := adopt(path, use); failure != nil && !errors.Is(failure, fs.ErrNotExist) {
			err = errors.Join(err, fmt.Errorf("%s: %w", path, failure))
		}
	}
	return err
}

func adopt(path string, use func([]byte) error) error {
	file, err := os.OpenFile(path, os.O_RDWR, 0) // NFS locks only a file that is open for writing
	if err != nil {
		return err
	}
	defer file.Close()
	if lock(file) != nil {
		return nil
	}
	// Its owner may be alive, and have just replaced it.
	opened, _ := file.Stat() // nil is the same as no file
	if now, err := os.Stat(path); err != nil || !os.SameFile(opened, now) {
		return err
	}
	data, err := io.ReadAll(file)
	if err == nil {
		err = use(data)
	}
	if errors.Is(err, ErrDamaged) {
		return errors.Join(err, os.Rename(path, filepath.Join(filepath.Dir(path), "damaged-"+filepath.Base(path))))
	} else if err != nil {
		return err
	}
	return os.Remove(path)
}
