package redisstore

import (
	"bytes"
	"io"
	"net"
	"sync/atomic"
	"testing"
)

// proxy carries TCP to one server, and can lose a reply.
type proxy struct {
	addr string
	// loseReply has the connection of the next script call close once the server
	// has begun to answer it.
	loseReply  atomic.Bool
	roundTrips atomic.Int64
}

func startProxy(t *testing.T, target string) *proxy {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	check(t, err)
	t.Cleanup(func() { listener.Close() })
	p := &proxy{addr: listener.Addr().String()}
	go func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			go p.carry(client, target)
		}
	}()
	return p
}

func (p *proxy) carry(client net.Conn, target string) {
	defer client.Close()
	server, err := net.Dial("tcp", target)
	if err != nil {
		return
	}
	var asked, doomed atomic.Bool
	go func() {
		defer server.Close()
		relay(server, client, func(request []byte) bool {
			if !asked.Swap(true) {
				p.roundTrips.Add(1)
			}
			if bytes.Contains(request, []byte("evalsha")) && p.loseReply.Swap(false) {
				doomed.Store(true)
			}
			return true
		})
	}()
	relay(client, server, func([]byte) bool {
		asked.Store(false)
		return !doomed.Load()
	})
}

func relay(to io.Writer, from io.Reader, passes func([]byte) bool) {
	for buffer := make([]byte, 64<<10); ; {
		n, err := from.Read(buffer)
		if err != nil || !passes(buffer[:n]) {
			return
		}
		if _, err := to.Write(buffer[:n]); err != nil {
			return
		}
	}
}
