package httplimit

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"
)

const (
	maxCostBodyBytes = 1 << 20
	maxPointerDepth  = 16
)

var (
	errBodyTooLarge = errors.New("the body is over 1 MiB, the most that is read to find a request's cost")
	pointerEscapes  = strings.NewReplacer("~1", "/", "~0", "~")
)

// JSONArrayCost is the length of an array in the request's JSON body, found by an
// RFC 6901 pointer such as "/rows"; "" is the body itself. A body over 1 MiB gets
// 413, and one without the array 400. The handler still reads the body whole.
func JSONArrayCost(pointer string) Cost {
	path := strings.Split(pointer, "/")
	if path[0] != "" || len(path) > maxPointerDepth+1 {
		return Cost{err: fmt.Errorf("%q is not a JSON pointer such as /rows, of at most %d steps", pointer, maxPointerDepth)}
	}
	for i := range path {
		path[i] = pointerEscapes.Replace(path[i])
	}
	return Cost{read: func(c *caller) (int64, error) {
		body, err := c.readBody()
		if err != nil {
			return 0, err
		}
		if body = bytes.TrimPrefix(body, []byte("\uFEFF")); !json.Valid(body) {
			return 0, errors.New("the body must be uncompressed JSON, from which this request's cost is read")
		}
		if n := longestArray(body, path[1:]); n >= 0 {
			return n, nil
		}
		return 0, fmt.Errorf("the body has no array at %q, whose length is this request's cost", pointer)
	}}
}

// longestArray returns the length of the array at path in valid JSON, or -1.
// Parsers differ on repeated names and on letter case, so every reading counts.
func longestArray(value []byte, path []string) int64 {
	decoder := json.NewDecoder(bytes.NewReader(value))
	opening, _ := decoder.Token()
	isArray := opening == json.Delim('[')
	if !isArray && (len(path) == 0 || opening != json.Delim('{')) {
		return -1
	}
	longest, count := int64(-1), int64(0)
	var member json.RawMessage
	for ; decoder.More(); count++ {
		var name string
		if !isArray {
			token, _ := decoder.Token()
			name, _ = token.(string)
		} else if len(path) > 0 {
			name = strconv.FormatInt(count, 10)
		}
		if decoder.Decode(&member) != nil {
			return -1
		}
		if len(path) > 0 && strings.EqualFold(name, path[0]) {
			longest = max(longest, longestArray(member, path[1:]))
		}
	}
	if len(path) == 0 {
		return count
	}
	return longest
}

// readBody reads the body once, and puts back what it read.
func (c *caller) readBody() ([]byte, error) {
	r := c.request
	if c.bodyRead || r.Body == nil {
		return c.body, c.bodyErr
	}
	if c.bodyRead = true; r.ContentLength > maxCostBodyBytes {
		c.bodyErr = errBodyTooLarge
		return nil, c.bodyErr
	}
	var err error
	if c.body, err = io.ReadAll(io.LimitReader(r.Body, maxCostBodyBytes+1)); err != nil {
		c.bodyErr = errors.New("the body could not be read")
	} else if len(c.body) > maxCostBodyBytes {
		c.bodyErr = errBodyTooLarge
	}
	// A handler must not change the request that it was given.
	c.request = r.WithContext(r.Context())
	c.request.Body = replayedBody{io.MultiReader(bytes.NewReader(c.body), remainder{r.Body, err}), r.Body}
	return c.body, c.bodyErr
}

type replayedBody struct {
	io.Reader
	io.Closer
}

// remainder is the rest of a body, or the error that cut it short. A second read
// of a broken body may give a plain EOF.
type remainder struct {
	body io.Reader
	err  error
}

func (r remainder) Read(p []byte) (int, error) {
	if r.err != nil {
		return 0, r.err
	}
	return r.body.Read(p)
}
