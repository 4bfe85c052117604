package httplimit_test

import (
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"strconv"
	"strings"
	"testing"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/httplimit"
)

// arrayLength is the oracle for JSONArrayCost: the longest array that any reading
// of the next value has at the steps, or -1.
func arrayLength(d *json.Decoder, steps []string) int64 {
	open, _ := must(d.Token()).(json.Delim)
	if open == 0 {
		return -1
	}
	longest, count := int64(-1), int64(0)
	for ; d.More(); count++ {
		name := strconv.FormatInt(count, 10)
		if open == '{' {
			name = must(d.Token()).(string)
		}
		if len(steps) > 0 && strings.EqualFold(name, strings.ReplaceAll(strings.ReplaceAll(steps[0], "~1", "/"), "~0", "~")) {
			longest = max(longest, arrayLength(d, steps[1:]))
		} else {
			must(0, d.Decode(new(json.RawMessage)))
		}
	}
	if must(d.Token()); len(steps) == 0 && open == '[' {
		return count
	}
	return longest
}

// charged sends a request under a cost, and returns its status, what it spent and the body that the handler read.
func charged(cost httplimit.Cost, r *http.Request) (status int, spent int64, body string) {
	w := httptest.NewRecorder()
	limited(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		d, _ := httplimit.DecisionFrom(r.Context())
		spent, body = d.Claims()[0].Taken(), string(must(io.ReadAll(r.Body)))
	}), httplimit.Rule{Limiter: limiter("r", "1000000000000000/day"), Cost: cost}).ServeHTTP(w, r)
	return w.Code, spent, body
}

func posting(body string) *http.Request {
	return httptest.NewRequest(http.MethodPost, "/", strings.NewReader(body))
}

func FuzzJSONArrayCost(f *testing.F) {
	f.Add("", ` [ "a,\"]", {"b": [1, 2]}, [3, 4], 1e999 ] `)
	f.Add("/a~1b/1/rows", `{"x:,": "\\", "a/b": [{"rows": []}, {"r\u006fws" : [1, 2]}]}`)
	f.Add("/rows", "\uFEFF{\"rows\": [1],\r\n\"ROWS\": [1, 2, 3], \"rows\": null}")
	f.Add("/~01/", `{"~1": {"": [[], {}]}}`)
	f.Add("/0", `[[1, 2]] x`)
	f.Fuzz(func(t *testing.T, pointer, body string) {
		steps := strings.Split(pointer, "/")
		if steps[0] != "" || len(steps) > 17 || len(body) > 1<<20 {
			return
		}
		length := int64(-1)
		if text := strings.TrimPrefix(body, "\uFEFF"); json.Valid([]byte(text)) {
			d := json.NewDecoder(strings.NewReader(text))
			d.UseNumber()
			length = arrayLength(d, steps[1:])
		}
		status, spent, read := charged(httplimit.JSONArrayCost(pointer), posting(body))
		if length < 0 && status != 400 || length >= 0 && (status != 200 || spent != max(1, length) || read != body) {
			t.Fatalf("%q in %q has the length %d, but got %d, cost %d and was passed on as %q", pointer, body, length, status, spent, read)
		}
	})
}

func FuzzAClientsKeyIsItsNetwork(f *testing.F) {
	f.Add([]byte{192, 0, 2, 1}, "192.0.2.9", uint8(63))
	f.Add(netip.MustParseAddr("2001:db8:1:2::9").AsSlice(), `"10.0.0.9, `, uint8(55))
	f.Add(netip.MustParseAddr("::ffff:192.0.2.1").AsSlice(), "unknown", uint8(127))
	proxies := netip.MustParsePrefix("10.0.0.0/8")
	f.Fuzz(func(t *testing.T, octets []byte, invented string, bits uint8) {
		addr, ok := netip.AddrFromSlice(octets)
		if !ok || proxies.Contains(addr.Unmap()) {
			return
		}
		prefix, want := 1+int(bits%128), "ip:"+addr.Unmap().String()
		if addr.Unmap().Is6() {
			want = "ip:" + must(addr.Prefix(prefix)).String()
		}
		var key string
		h := must(httplimit.New(httplimit.Config{
			// The override admits only if the address, as a person types it, is the request's key.
			Rules: []httplimit.Rule{{
				Limiter: limiter("r", "1/day"), Cost: httplimit.FixedCost(2),
				Overrides: map[string]sluice.Policy{"ip:" + addr.StringExpanded(): sluice.MustParsePolicy("9/day")},
			}},
			Proxies:     httplimit.Proxies{Trusted: []netip.Prefix{proxies}, IPv6Prefix: prefix},
			ObserveRule: func(e httplimit.RuleEvent) { key = e.Key },
		})).Wrap(nothing)
		for peer, forwarded := range map[string]string{netip.AddrPortFrom(addr, 1).String(): invented, "10.0.0.1:1": invented + "," + addr.String()} {
			w, r := httptest.NewRecorder(), posting("")
			r.RemoteAddr, r.Header["X-Forwarded-For"] = peer, []string{forwarded}
			if h.ServeHTTP(w, r); key != want || w.Code != 200 {
				t.Fatalf("%q from %s gets %d as %s, want 200 as %s", forwarded, peer, w.Code, key, want)
			}
		}
	})
}
