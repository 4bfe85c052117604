package testserver

import "testing"

// Long leaves a test to make test-long, which finds its package by this call.
func Long(tb testing.TB) {
	tb.Helper()
	if testing.Short() {
		tb.Skip("make test-long runs this")
	}
}
