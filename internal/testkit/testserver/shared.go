package testserver

import (
	"os"
	"path/filepath"
	"syscall"
)

// withShared calls use with a path that all test processes of this checkout
// share, for something that is slow to make. They take turns.
func withShared(name string, use func(path string) error) error {
	path := filepath.Join(Repository(), ".tools/test", name)
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return err
	}
	lock, err := os.OpenFile(path+".lock", os.O_CREATE|os.O_RDONLY, 0o644)
	if err != nil {
		return err
	}
	defer lock.Close()
	if err := syscall.Flock(int(lock.Fd()), syscall.LOCK_EX); err != nil {
		return err
	}
	return use(path)
}
