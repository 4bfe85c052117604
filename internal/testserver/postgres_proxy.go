package testserver

import (
	"bytes"
	"context"
	"net"
	"sync"
	"sync/atomic"
	"testing"
	"time"
)

// PostgresLink is a network between clients and PostgreSQL that can misbehave.
type PostgresLink struct {
	// URL logs in through the link.
	URL string

	roundTrips atomic.Int64
	latency    atomic.Int64
	loseReply  atomic.Bool
}

// PostgresProxy relays connections to pg until the test ends.
func PostgresProxy(tb testing.TB, pg *PostgresServer) *PostgresLink {
	tb.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		tb.Fatal(err)
	}
	l := &PostgresLink{URL: pg.URLAt(listener.Addr().String())}
	ctx, cancel := context.WithCancel(context.Background())
	var relays sync.WaitGroup
	relays.Go(func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			relays.Go(func() { l.relay(ctx, client, pg.Addr) })
		}
	})
	tb.Cleanup(func() {
		cancel()
		listener.Close()
		relays.Wait()
	})
	return l
}

// RoundTrips counts the times that a client spoke first, or after its server.
func (l *PostgresLink) RoundTrips() int64 { return l.roundTrips.Load() }

// SetLatency makes each round trip longer by d.
func (l *PostgresLink) SetLatency(d time.Duration) { l.latency.Store(int64(d)) }

// LoseCommitReply cuts the next connection on which the server commits an
// INSERT, before the client hears of it.
func (l *PostgresLink) LoseCommitReply() { l.loseReply.Store(true) }

func (l *PostgresLink) relay(ctx context.Context, client net.Conn, addr string) {
	defer client.Close()
	server, err := net.Dial("tcp", addr)
	if err != nil {
		return
	}
	cut := func() {
		client.Close()
		server.Close()
	}
	defer context.AfterFunc(ctx, cut)()

	var asking atomic.Bool
	var requests sync.WaitGroup
	requests.Go(func() {
		defer cut()
		copyWhile(server, client, func([]byte) bool {
			if !asking.Swap(true) {
				l.roundTrips.Add(1)
				time.Sleep(time.Duration(l.latency.Load()))
			}
			return true
		})
	})
	copyWhile(client, server, func(reply []byte) bool {
		asking.Store(false)
		// The server sends the command tags of a short pipeline in one write.
		committed := bytes.Contains(reply, []byte("INSERT 0 ")) && bytes.Contains(reply, []byte("COMMIT\x00"))
		return !committed || !l.loseReply.Swap(false)
	})
	cut()
	requests.Wait()
}

func copyWhile(to, from net.Conn, pass func([]byte) bool) {
	buffer := make([]byte, 64<<10)
	for {
		n, err := from.Read(buffer)
		if err != nil || !pass(buffer[:n]) {
			return
		}
		if _, err := to.Write(buffer[:n]); err != nil {
			return
		}
	}
}
