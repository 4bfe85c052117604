//go:build unix

package descriptors

import "syscall"

// limit is the hard limit, to which Go raises the soft one at the start.
func limit() int {
	var limit syscall.Rlimit
	if syscall.Getrlimit(syscall.RLIMIT_NOFILE, &limit) != nil || limit.Cur > most {
		return most
	}
	return int(limit.Cur)
}
