package proxy

import (
	"io"
	"maps"
	"net/http"
	"slices"
	"strings"
	"sync"

	"github.com/sluice/sluice/internal/response"
)

const copyBufferBytes = 32 << 10

var copyBuffers = sync.Pool{New: func() any { return new([copyBufferBytes]byte) }}

// isHopHeader lists the headers that describe one connection, in either direction.
func isHopHeader(name string) bool {
	switch name {
	case "Connection", "Proxy-Connection", "Keep-Alive", "Proxy-Authenticate", "Proxy-Authorization", "Te", "Trailer", "Transfer-Encoding", "Upgrade":
		return true
	default:
		return false
	}
}

// relay gives the client the upstream's final answer.
func (f *forwarding) relay(answer *http.Response) {
	if f.detached != nil {
		f.detached.answered(answer, &f.Writer)
	}
	defer answer.Body.Close()
	if answer.StatusCode == http.StatusSwitchingProtocols {
		f.switchProtocols(answer)
		return
	}
	if f.answeredInGRPC = response.GRPCType(answer.Header) != ""; !f.answeredInGRPC {
		f.Counters().CountResponse(answer.StatusCode)
	}
	announced := len(answer.Trailer)
	if f.addUpstreamHeaders(answer.Header); announced > 0 {
		f.Writer.Header()["Trailer"] = []string{strings.Join(slices.Sorted(maps.Keys(answer.Trailer)), ", ")}
	}
	f.Writer.WriteHeader(answer.StatusCode)
	if err := f.relayBody(answer); err != nil {
		f.proxy.logger.Debug("a response broke off", "error", err)
		panic(http.ErrAbortHandler)
	}
	// If any trailer was not announced, all need the prefix.
	prefix := ""
	if len(answer.Trailer) != announced {
		prefix = http.TrailerPrefix
	}
	for name, values := range answer.Trailer {
		addHeader(f.Writer.Header(), prefix+name, values)
	}
}

func (f *forwarding) addUpstreamHeaders(from http.Header) {
	for _, line := range from["Connection"] {
		// Nearly every upstream sends this one, which is dropped anyway.
		if line == "keep-alive" {
			continue
		}
		for name := range strings.SplitSeq(line, ",") {
			from.Del(strings.Trim(name, " \t"))
		}
	}
	to := f.Writer.Header()
	for name, values := range from {
		if !isHopHeader(name) {
			addHeader(to, name, values)
		}
	}
}

// relayBody never waits for the upstream while it holds bytes for the client. It does not flush an
// empty answer, since a gRPC status that comes with no body must leave in the frame that ends the stream.
func (f *forwarding) relayBody(answer *http.Response) error {
	buffer := copyBuffers.Get().(*[copyBufferBytes]byte)
	defer copyBuffers.Put(buffer)
	for left, ended := answer.ContentLength, false; ; {
		if left < 0 || left > 0 && !ended && f.call.WouldWait() {
			// If the client has gone, this ends the request's context, and so the read below.
			f.Writer.Flush()
		}
		if ended {
			return nil
		}
		n, err := answer.Body.Read(buffer[:])
		if left -= int64(n); n > 0 {
			if _, err := f.Writer.Write(buffer[:n]); err != nil {
				return err
			}
		}
		if ended = err == io.EOF; err != nil && !ended {
			return err
		}
	}
}

func addHeader(to http.Header, name string, values []string) {
	if earlier := to[name]; earlier != nil {
		values = slices.Concat(earlier, values)
	}
	if len(values) > 0 {
		to[name] = values
	}
}
