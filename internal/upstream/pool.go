package upstream

import (
	"crypto/tls"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

const (
	maxIdlePerHost = 1024
	sweepInterval  = time.Second
)

// Pool holds the connections to all upstreams, which routes share.
type Pool struct {
	// TLS, if set, replaces the default settings.
	TLS *tls.Config

	maxIdle int

	mu        sync.Mutex
	hosts     map[string]*host
	idleCount int
	// sweeper is set while a sweep is due.
	sweeper *time.Timer
	closed  bool
}

// host is one scheme and address.
type host struct {
	// name is for the Host header, and address for dialling.
	name, address string
	// tls is nil without TLS.
	tls *tls.Config
	// declinedHTTP2 is when the server last chose HTTP/1.1, in Unix nanoseconds. It is 0 if that has chosen HTTP/2 since.
	declinedHTTP2 atomic.Int64

	// The pool's lock guards these.
	// idle has the longest idle first.
	idle []*conn
	// transports carry HTTP/2, by their timeout and their idle timeout.
	transports map[[2]time.Duration]*http.Transport
}

// NewPool returns a pool that keeps at most some HTTP/1.1 connections idle.
func NewPool(maxIdle int) *Pool { return &Pool{maxIdle: maxIdle, hosts: map[string]*host{}} }

// take returns the server's connection that has been idle for the least time, or nil.
func (p *Pool) take(s *Server, now time.Time) *conn {
	p.mu.Lock()
	defer p.mu.Unlock()
	for h := s.host; len(h.idle) > 0; {
		c := p.remove(h, len(h.idle)-1)
		if now.Before(c.expires) && now.Sub(c.idleSince) < s.idleTimeout {
			return c
		}
		c.tcp.Close()
	}
	return nil
}

func (p *Pool) remove(h *host, i int) *conn {
	c := h.idle[i]
	h.idle = slices.Delete(h.idle, i, i+1)
	p.idleCount--
	return c
}

// keep closes the longest idle connection if there is no room for this one.
func (p *Pool) keep(h *host, c *conn, keepFor time.Duration) {
	c.reused, c.idleSince = true, time.Now()
	c.expires = c.idleSince.Add(keepFor)
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.closed {
		c.tcp.Close()
		return
	}
	h.idle = append(h.idle, c)
	p.idleCount++
	if len(h.idle) > maxIdlePerHost {
		p.remove(h, 0).tcp.Close()
	} else if p.idleCount > p.maxIdle {
		p.remove(p.longestIdle(), 0).tcp.Close()
	}
	if p.sweeper == nil {
		p.sweeper = time.AfterFunc(min(keepFor, sweepInterval), p.sweep)
	}
}

// longestIdle returns the host that has the longest idle connection.
func (p *Pool) longestIdle() (found *host) {
	for _, h := range p.hosts {
		if len(h.idle) > 0 && (found == nil || h.idle[0].idleSince.Before(found.idle[0].idleSince)) {
			found = h
		}
	}
	return found
}

func (p *Pool) sweep() {
	p.mu.Lock()
	defer p.mu.Unlock()
	now := time.Now()
	for _, h := range p.hosts {
		h.idle = slices.DeleteFunc(h.idle, func(c *conn) bool {
			expired := p.closed || !now.Before(c.expires)
			if expired {
				c.tcp.Close()
				p.idleCount--
			}
			return expired
		})
	}
	if p.sweeper = nil; p.idleCount > 0 {
		p.sweeper = time.AfterFunc(sweepInterval, p.sweep)
	}
}

// Close closes the idle connections, and each busy one of HTTP/1.1 when its answer ends.
func (p *Pool) Close() {
	p.mu.Lock()
	p.closed = true
	for _, h := range p.hosts {
		for _, transport := range h.transports {
			transport.CloseIdleConnections()
		}
	}
	p.mu.Unlock()
	p.sweep()
}
