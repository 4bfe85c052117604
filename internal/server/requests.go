package server

import (
	"context"
	"net/http"

	"github.com/sluice/sluice/internal/request"
)

// beginRequest gives a request a place, or reports false if there is no room.
func (t *table) beginRequest(c *conn, r *http.Request) bool {
	client := c.peer
	if client.trusted && r.ProtoMajor == 1 {
		// The proxy holds this connection for one client, who could otherwise hold them all.
		proxies := t.bounds().proxies
		addr, _ := proxies.Client(&request.HTTP{Raw: r}) // the application reports what is unreadable
		client = clientID{request.ClientNetwork(addr, proxies.IPv6Prefix), request.Contains(proxies.Trusted, addr)}
	}
	return t.beginRequestOf(c, client)
}

func (t *table) beginRequestOf(c *conn, client clientID) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	if c.closed || c.removed || c.placed > 0 && !t.takePlace(c.holder, t.bounds()) {
		return false
	}
	t.passTo(c, client)
	t.countRequest(c)
	return true
}

func (t *table) countRequest(c *conn) {
	c.placed++
	c.requests++
	t.requests++
}

// passTo changes whose share a connection counts towards.
func (t *table) passTo(c *conn, client clientID) {
	if c.holder.clientID != client && !c.removed {
		head, places := c.chargedHead, max(1, c.placed)
		t.addHead(c, -head)
		t.addPlaces(c.holder, -places)
		c.holder = t.holderOf(client)
		t.addPlaces(c.holder, places)
		t.addHead(c, head)
	}
}

func (t *table) endRequest(c *conn, placed bool) {
	c.used.Store(true)
	t.mu.Lock()
	defer t.mu.Unlock()
	if placed {
		t.unplace(c)
	}
	t.requests--
	if c.requests--; c.requests == 0 && c.closed {
		t.removeLocked(c)
	} else if c.requests == 0 {
		t.passTo(c, c.peer)
	}
}

// Detach returns a context for work that may outlast a request's client. It ends if the table needs the request's place.
func Detach(request context.Context) (context.Context, context.CancelFunc) {
	if c, counted := request.Value(connKey{}).(*conn); counted {
		return context.WithCancel(c.ctx)
	}
	return context.WithCancel(context.WithoutCancel(request))
}

// Prolong keeps a request's place after its handler has returned, until done is called. It takes the request's context.
func Prolong(request context.Context) (done func()) {
	c, counted := request.Value(connKey{}).(*conn)
	if !counted {
		return func() {}
	}
	t := c.table
	t.mu.Lock()
	defer t.mu.Unlock()
	if c.placed > 0 && !c.removed {
		t.addPlaces(c.holder, 1)
	}
	t.countRequest(c)
	return func() { t.endRequest(c, true) }
}

func (t *table) unplace(c *conn) {
	if c.placed--; c.placed > 0 && !c.removed {
		t.addPlaces(c.holder, -1)
	}
}

// GiveUpPlace stops an admitted HTTP/2 request from counting as a connection. It
// is for one that shares its socket to the upstream. It takes the handler's own writer.
func GiveUpPlace(w http.ResponseWriter) {
	if stream, ok := w.(*patientStream); ok && stream.placed {
		stream.placed = false
		t := stream.conn.table
		t.mu.Lock()
		defer t.mu.Unlock()
		t.unplace(stream.conn)
	}
}
