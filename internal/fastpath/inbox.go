package fastpath

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"net"
	"net/http"
	"strings"
	"sync"
	"time"

	"golang.org/x/net/http/httpguts"

	"github.com/sluice/sluice/internal/wire"
)

const (
	// MaxRequestBytes bounds a plain request, with its body. net/http's two buffers for a connection are as large.
	MaxRequestBytes = 8 << 10
	// bodyPatience is how long a body may lag its head. A request whose body is later
	// goes to net/http, where a rule can refuse it without waiting for the body.
	bodyPatience = 10 * time.Millisecond
)

var (
	errInboxFull = errors.New("the request is too large for the fast path")

	parsers = sync.Pool{New: func() any { return bufio.NewReader(nil) }}
)

// inbox keeps every byte of a request until that is known to be plain, so that net/http can read it again.
type inbox struct {
	socket      net.Conn
	headTimeout time.Duration
	// data begins with the next request.
	data []byte
	// deadline is for that request's head. It is zero until something has to wait.
	deadline time.Time
	// given counts the bytes of data that the parser has had.
	given int
	// cutShort is why the parser could have no more.
	cutShort error
}

func (in *inbox) headDeadline() time.Time {
	if in.deadline.IsZero() {
		in.deadline = time.Now().Add(in.headTimeout)
	}
	return in.deadline
}

// receive reads once from the socket, until the inbox holds at most some bytes.
func (in *inbox) receive(most int) error {
	n, err := in.socket.Read(in.data[len(in.data):most])
	in.data = in.data[:len(in.data)+n]
	if n > 0 {
		// The next read repeats an error that came with data.
		return nil
	}
	return err
}

// await reports whether the inbox holds some bytes by a deadline.
func (in *inbox) await(size int, deadline time.Time) bool {
	if len(in.data) < size {
		_ = in.socket.SetReadDeadline(deadline) // the read reports a closed connection
	}
	for len(in.data) < size {
		if in.receive(MaxRequestBytes) != nil {
			return false
		}
	}
	return true
}

func (in *inbox) drop(size int) { in.data = in.data[:copy(in.data, in.data[size:])] }

func (in *inbox) beginsHTTP2() bool { return bytes.HasPrefix(in.data, []byte("PRI * HTTP/2.0")) }

// Read is for the parser.
func (in *inbox) Read(p []byte) (int, error) {
	switch {
	case in.cutShort != nil, in.given < len(in.data):
	case in.given == MaxRequestBytes:
		in.cutShort = errInboxFull
	case !in.await(in.given+1, in.headDeadline()):
		in.cutShort = io.ErrUnexpectedEOF
	}
	n := copy(p, in.data[in.given:])
	in.given += n
	return n, in.cutShort
}

// plainRequest takes the next request out of the inbox, with its body. If that is not plain, it takes nothing and returns nil.
func (in *inbox) plainRequest() *http.Request {
	parser := parsers.Get().(*bufio.Reader)
	parser.Reset(in)
	in.given = 0
	r, err := http.ReadRequest(parser)
	head := in.given - parser.Buffered()
	parser.Reset(nil)
	parsers.Put(parser)
	if err != nil || in.cutShort != nil || !isPlain(r) || r.ContentLength > int64(MaxRequestBytes-head) {
		return nil
	}
	end := head + int(r.ContentLength)
	if end > head {
		if !in.await(end, time.Now().Add(bodyPatience)) {
			return nil
		}
		// It is a copy, as the inbox takes the next request while this one runs.
		r.Body = &body{bytes.Clone(in.data[head:end])}
	}
	in.drop(end)
	in.deadline = time.Time{}
	return r
}

// isPlain reports whether net/http's server would accept a request, and would do nothing special for it.
func isPlain(r *http.Request) bool {
	if r.Proto != "HTTP/1.1" || r.Method == http.MethodConnect || !strings.HasPrefix(r.RequestURI, "/") ||
		r.Host == "" || !httpguts.ValidHostHeader(r.Host) || r.ContentLength < 0 {
		return false
	}
	for name, values := range r.Header {
		switch name {
		case "Expect", "Upgrade":
			return false
		case "Connection":
			if len(values) > 1 || !strings.EqualFold(values[0], "keep-alive") && !strings.EqualFold(values[0], "close") {
				return false
			}
		}
		if !wire.ValidField(name, values) {
			return false
		}
	}
	return true
}

// body is a request's, in memory.
type body struct{ left []byte }

// Read gives the end with the last bytes, as net/http's bodies do.
func (b *body) Read(p []byte) (int, error) {
	n := copy(p, b.left)
	b.left = b.left[n:]
	if len(b.left) == 0 {
		return n, io.EOF
	}
	return n, nil
}

func (b *body) Close() error { return nil }
