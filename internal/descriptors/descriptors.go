// Package descriptors shares out the process's file descriptors, so that no one use can exhaust them.
package descriptors

const (
	most = 1 << 20
	// reserved are for the store, files and health checks.
	reserved = 48
)

// ForOperators bounds the connections of the admin listener.
func ForOperators() int { return max(8, limit()/32) }

// ForIdleUpstreams bounds the connections that the proxy keeps for reuse.
func ForIdleUpstreams() int { return limit() / 16 }

// ForLookups bounds the connections to the service that knows the API keys.
func ForLookups() int { return min(max(64, limit()/8), 1024) }

// ForClients bounds the connections of clients, each of which may need another to its upstream.
func ForClients(looksUp bool) int {
	left := limit() - reserved - ForOperators() - ForIdleUpstreams()
	if looksUp {
		left -= ForLookups()
	}
	return max(8, left/2)
}
