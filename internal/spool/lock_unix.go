//go:build unix

package spool

import (
	"os"
	"syscall"
)

// lock fails if another has the file. It lasts until the file is closed.
func lock(file *os.File) error {
	return syscall.Flock(int(file.Fd()), syscall.LOCK_EX|syscall.LOCK_NB)
}
