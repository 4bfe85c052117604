package fastpath

import (
	"net/http"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/sluice/sluice/internal/wire"
)

// framing is how a response tells the client where it ends. It decides as net/http's server does.
type framing struct {
	isHead bool
	// closes is set if the connection ends with the response.
	closes bool
	// status is 0 until the handler has given one.
	status int
	// length is -1 unless the head states one.
	length, written int64
	// statedLength is that length as the handler wrote it, if it did.
	statedLength string
	// announced are the values of the Trailer header.
	announced []string
	// mayStateLength and mayGuessType say what the handler has left to the server.
	mayStateLength, mayGuessType bool
	// framed is set once the head is complete.
	framed, chunked bool
}

func (f *framing) allowsBody() bool {
	return f.status != http.StatusNoContent && f.status != http.StatusNotModified
}

// beginHead writes all that does not depend on the body. Later changes to the header affect only trailers.
func (f *framing) beginHead(to []byte, status int, header http.Header) []byte {
	f.status, f.announced = status, header["Trailer"]
	lengths, hasLength := header["Content-Length"]
	if hasLength {
		if length, err := strconv.ParseUint(wire.First(lengths), 10, 63); err == nil {
			f.length, f.statedLength = int64(length), lengths[0]
		}
	}
	_, hasType := header["Content-Type"]
	f.mayStateLength = !hasLength && len(f.announced) == 0 && f.allowsBody()
	f.mayGuessType = !hasType && wire.First(header["Content-Encoding"]) == ""
	f.closes = f.closes || wire.First(header["Connection"]) == "close"

	to = wire.AppendFields(appendStatusLine(to, status), header, func(name string) bool {
		return wire.IsFraming(name) || name == "Connection" && f.closes || name == "Content-Type" && status == http.StatusNotModified
	})
	if f.mayStateLength {
		for name := range header {
			f.mayStateLength = f.mayStateLength && !strings.HasPrefix(name, http.TrailerPrefix)
		}
	}
	if _, hasDate := header["Date"]; !hasDate {
		to = append(to, dateLine()...)
	}
	return to
}

// endHead takes the start of the body or, if whole is set, all of it.
func (f *framing) endHead(to, start []byte, whole bool) []byte {
	f.framed = true
	// A handler may leave out the body of a HEAD, whose length is then unknown.
	if whole && f.mayStateLength && (!f.isHead || len(start) > 0) {
		f.length = int64(len(start))
	}
	if f.mayGuessType && len(start) > 0 {
		to = wire.AppendField(to, "Content-Type", http.DetectContentType(start))
	}
	switch {
	case !f.allowsBody():
	case f.statedLength != "":
		to = wire.AppendField(to, "Content-Length", f.statedLength)
	case f.length >= 0:
		to = wire.AppendLength(to, f.length)
	case !f.isHead:
		f.chunked = true
		to = append(to, "Transfer-Encoding: chunked\r\n"...)
	}
	if f.closes {
		to = append(to, "Connection: close\r\n"...)
	}
	return append(to, "\r\n"...)
}

func appendStatusLine(to []byte, status int) []byte {
	to = append(strconv.AppendInt(append(to, "HTTP/1.1 "...), int64(status), 10), ' ')
	if text := http.StatusText(status); text != "" {
		to = append(to, text...)
	} else {
		to = strconv.AppendInt(append(to, "status code "...), int64(status), 10)
	}
	return append(to, "\r\n"...)
}

type renderedDate struct {
	second int64
	line   string
}

var lastDate atomic.Pointer[renderedDate]

func dateLine() string {
	now := time.Now()
	date := lastDate.Load()
	if date == nil || date.second != now.Unix() {
		date = &renderedDate{now.Unix(), "Date: " + now.UTC().Format(http.TimeFormat) + "\r\n"}
		lastDate.Store(date)
	}
	return date.line
}
