package proxy

import (
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/net/http/httpguts"
)

// closePatience is how long one end of a tunnel may be silent after the other has closed. Some
// servers, such as Node, never close in turn.
const closePatience = 2 * time.Second

var errUnaskedUpgrade = errors.New("the upstream has switched to a protocol that the client did not ask for")

// upgradeOf returns the protocol that a message asks to switch to, or "".
func upgradeOf(header http.Header) string {
	if header["Upgrade"] == nil || !httpguts.HeaderValuesContainsToken(header["Connection"], "upgrade") {
		return ""
	}
	return header.Get("Upgrade")
}

// switchProtocols joins the client's connection to the upstream's, until they have ended.
func (f *forwarding) switchProtocols(answer *http.Response) {
	protocol, back := upgradeOf(answer.Header), f.call.Tunnel()
	if protocol == "" || !strings.EqualFold(protocol, upgradeOf(f.out.Header)) || back == nil {
		f.fail(errUnaskedUpgrade)
		return
	}
	f.Counters().CountResponse(answer.StatusCode)
	f.addUpstreamHeaders(answer.Header)
	header := f.Writer.Header()
	header["Connection"], header["Upgrade"] = []string{"Upgrade"}, []string{protocol}
	front, buffered, err := f.Writer.Hijack()
	if err != nil {
		f.fail(err)
		return
	}
	defer front.Close()
	fmt.Fprint(buffered, "HTTP/1.1 101 Switching Protocols\r\n")
	_ = header.Write(buffered) // the flush repeats an error
	fmt.Fprint(buffered, "\r\n")
	if buffered.Flush() == nil {
		early, _ := buffered.Peek(buffered.Reader.Buffered()) // they are there
		splice(front, back, early)
	}
}

// splice copies in both directions, beginning with what the client has sent early. A client that has closed
// its side gets the rest of the upstream's bytes for as long as they keep coming.
func splice(front, back net.Conn, early []byte) {
	var clientEnded atomic.Bool
	uploaded := make(chan struct{})
	go func() {
		defer close(uploaded)
		if _, err := back.Write(early); err != nil || !pump(back, front, func() {}) {
			back.Close()
		}
		clientEnded.Store(true)
		_ = back.SetReadDeadline(time.Now().Add(closePatience)) // the read reports a closed connection
	}()
	if pump(front, back, func() {
		if clientEnded.Load() {
			_ = back.SetReadDeadline(time.Now().Add(closePatience))
		}
	}) {
		select {
		case <-uploaded:
		case <-time.After(closePatience):
		}
	}
}

// pump reports whether from has ended in good order, which it passes on.
func pump(to, from net.Conn, beforeRead func()) bool {
	buffer := copyBuffers.Get().(*[copyBufferBytes]byte)
	defer copyBuffers.Put(buffer)
	for {
		beforeRead()
		n, err := from.Read(buffer[:])
		if n > 0 {
			if _, err := to.Write(buffer[:n]); err != nil {
				return false
			}
		}
		if err != nil {
			half, ok := to.(interface{ CloseWrite() error })
			return errors.Is(err, io.EOF) && ok && half.CloseWrite() == nil
		}
	}
}
