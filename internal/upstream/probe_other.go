//go:build !unix

package upstream

// Without a way to tell that an idle connection is sound, none is used again.
func isSilent(uintptr) bool { return false }
