package server

import (
	"context"
	"net"
	"net/netip"
	"sync"
	"time"

	"github.com/sluice/sluice/internal/observe/counters"
	"github.com/sluice/sluice/internal/request"
)

const (
	// victimSample is how many connections are compared to choose one to close.
	victimSample = 256
	// A busy connection is closed before an idle one only if its client holds this many times more.
	idlePreference = 8
)

// bounds are the settings that a table follows. They can change at a reload.
type bounds struct {
	// perClient is 0 for no bound.
	total, perClient int
	proxies          *request.Proxies
}

// table counts connections by client. It takes nothing from anyone until it is
// full, and then takes from whoever holds most. A connection has one place, and
// one more for each further HTTP/2 request, which may need a socket to the upstream.
type table struct {
	bounds  func() bounds
	counts  *counters.Connections
	started time.Time

	mu      sync.Mutex
	holders map[clientID]*holder
	conns   map[*conn]struct{}
	// longHeads are the connections that are charged to headBudget.
	longHeads        map[*conn]struct{}
	places, requests int
	headBytes        int64
}

type clientID struct {
	network netip.Prefix
	// trusted is set for a trusted proxy, whose connections serve many clients.
	trusted bool
}

// holder is what one client has in a table.
type holder struct {
	clientID
	places    int
	headBytes int64
}

func newTable(counts *counters.Connections, bounds func() bounds) *table {
	return &table{
		bounds: bounds, counts: counts, started: time.Now(),
		holders: map[clientID]*holder{}, conns: map[*conn]struct{}{}, longHeads: map[*conn]struct{}{},
	}
}

func (t *table) now() int64 { return int64(time.Since(t.started)) }

// add returns nil if there is no room for the connection.
func (t *table) add(raw net.Conn) *conn {
	b := t.bounds()
	addr, _ := request.ParseAddr(raw.RemoteAddr().String()) // peers with no address count as one client
	network := request.ClientNetwork(addr, b.proxies.IPv6Prefix)
	t.mu.Lock()
	defer t.mu.Unlock()
	h := t.holderOf(clientID{network, request.Contains(b.proxies.Trusted, addr)})
	if !t.takePlace(h, b) {
		return nil
	}
	c := &conn{Conn: raw, table: t, peer: h.clientID, holder: h}
	c.ctx, c.cancel = context.WithCancel(context.WithValue(context.Background(), connKey{}, c))
	c.beginHead()
	t.conns[c] = struct{}{}
	t.counts.Open.Add(1)
	return c
}

func (t *table) holderOf(id clientID) *holder {
	if h := t.holders[id]; h != nil {
		return h
	}
	return &holder{clientID: id}
}

// takePlace closes another connection if that is the only way to make room.
func (t *table) takePlace(h *holder, b bounds) bool {
	if b.perClient > 0 && !h.trusted && h.places >= b.perClient {
		t.counts.Shed(counters.OverClientBound)
		return false
	}
	if t.places >= b.total {
		t.counts.Shed(counters.OverTotalBound)
		victim := t.choose(t.conns, func(c *conn) int64 { return c.expendability(h) })
		if victim == nil {
			return false
		}
		t.evict(victim)
	}
	t.addPlaces(h, 1)
	return true
}

func (t *table) addPlaces(h *holder, n int) {
	t.places += n
	h.places += n
	if h.places == 0 {
		delete(t.holders, h.clientID)
	} else {
		t.holders[h.clientID] = h
	}
}

// expendability ranks c for closing in favour of a newcomer. It is 0 if c must stay.
func (c *conn) expendability(newcomer *holder) int64 {
	held := int64(c.holder.places)
	if c.holder.trusted && !c.closed {
		held = 1
	}
	switch {
	case c.requests == 0 && (c.holder == newcomer || newcomer.trusted || held*idlePreference >= int64(newcomer.places)):
		return held * idlePreference
	case held > int64(newcomer.places)+1, newcomer.trusted && held > 1:
		return held
	default:
		return 0
	}
}

// choose returns the connection with the highest rank above 0 and, of those, the longest at rest.
func (t *table) choose(among map[*conn]struct{}, rank func(*conn) int64) (victim *conn) {
	var best int64
	seen := 0
	for c := range among {
		if r := rank(c); r > best || r == best && r > 0 && c.lastActive.Load() < victim.lastActive.Load() {
			victim, best = c, r
		}
		if seen++; seen == victimSample {
			break
		}
	}
	return victim
}

func (t *table) evict(c *conn) {
	t.removeLocked(c)
	// This frees the descriptor before it returns, so that a flood cannot outrun it.
	c.Conn.Close()
}

func (t *table) remove(c *conn) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if c.closed = true; c.requests == 0 {
		t.removeLocked(c)
	}
}

func (t *table) removeLocked(c *conn) {
	if c.removed {
		return
	}
	c.cancel()
	t.addHead(c, -c.chargedHead)
	t.addPlaces(c.holder, -max(1, c.placed))
	delete(t.conns, c)
	c.removed = true
	t.counts.Open.Add(-1)
}

// closeWhere closes the connections that match, and reports whether no connection or request is left.
func (t *table) closeWhere(match func(*conn) bool) (empty bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for c := range t.conns {
		if match(c) {
			t.evict(c)
		}
	}
	return len(t.conns) == 0 && t.requests == 0
}

// has reports whether any connection matches.
func (t *table) has(match func(*conn) bool) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	for c := range t.conns {
		if match(c) {
			return true
		}
	}
	return false
}
