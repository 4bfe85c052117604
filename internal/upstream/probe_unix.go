//go:build unix

package upstream

import "syscall"

// isSilent reports whether a socket is open and has nothing to read. It does not wait, and takes nothing.
func isSilent(fd uintptr) bool {
	var first [1]byte
	_, _, err := syscall.Recvfrom(int(fd), first[:], syscall.MSG_PEEK)
	return err == syscall.EAGAIN
}
