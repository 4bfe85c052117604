package gateway_test

import (
	"bytes"
	"cmp"
	"compress/gzip"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"mime/multipart"
	"net/http"
	"strings"
	"sync"
	"testing"
	"testing/iotest"
	"time"

	"github.com/sluice/sluice/internal/testkit/testserver"
)

const (
	asJSON = "Content-Type: application/json"
	asForm = "Content-Type: application/x-www-form-urlencoded"
	asGzip = "Content-Encoding: gzip"
	login  = `{key: ["json:/email", "form:email"], limit: 100/h}`
)

func gzipped(text string) string {
	var out bytes.Buffer
	z := gzip.NewWriter(&out)
	must(io.WriteString(z, text))
	z.Close()
	return out.String()
}

func echoBody(w http.ResponseWriter, r *http.Request) { must(w.Write(must(io.ReadAll(r.Body)))) }

func (a answer) briefly(want string) answer {
	a.t.Helper()
	if a.brief() != want {
		a.t.Errorf("got %s, want %s; body: %.300s", a.brief(), want, a.body)
	}
	return a
}

func TestEverySpellingOfAnEmailHasOneBucketAndArrivesUnchanged(t *testing.T) {
	s := open(t, oneRule(login), echoBody)
	for i, c := range [][]string{
		{`{"email":"ann.strauss@example.org"}`, asJSON},
		{"\uFEFF" + `{"Em\u0061il":" ANN.Strauß@Example.org\n"}`, "Content-Type: text/plain"},
		{`{"email":"ａnn.ſtrauss@example.org","email":"Ann.Strauss@example.org"}`, asForm},
		{"password=x&%65mail=+Ann.Strauss%40example.org", asForm},
		{gzipped(`{"email":"ann.strauss@example.org"}`), asJSON, asGzip},
		{"--b\r\nContent-Disposition: form-data; name=\"email\"\r\n\r\nann.strauss@example.org\r\n--b--\r\n", "Content-Type: multipart/form-data; boundary=b"},
	} {
		if got := s.send("POST /", c[0], c[1:]...).briefly(fmt.Sprintf("200·%d", 99-i)); got.body != c[0] {
			t.Errorf("the upstream got %q for %q", got.body, c[0])
		}
	}
	s.send("POST /?email=ANN.strauss@example.org", "{}").briefly("200·93")
	s.send("POST /", `{"email":"bob@example.org"}`).briefly("200·99")
	for i, number := range []string{"7", `"7"`, "7.0", "0.7e1"} {
		s.send("POST /", `{"email":`+number+`}`).briefly(fmt.Sprintf("200·%d", 99-i))
	}
}

func TestABodyThatCannotBeReadGetsAClearRefusalAndSpendsNothing(t *testing.T) {
	s := open(t, `
max_body: 32KiB
rules: {all: {limit: 5/h}, r: `+login+`}
routes: [{match: /, upstream: UPSTREAM, rules: [all, r]}]`, nil)
	large := `{"email":"a","pad":"` + strings.Repeat("x", 32<<10) + `"}`
	for _, c := range []struct {
		status       int
		says, target string
		body         string
		headers      []string
	}{
		{400, "the JSON field /email has more than one value", "/", `{"email":"a","EMAIL":"b"}`, nil},
		{400, "more than one value", "/", `{"email":"a","email":null}`, nil},
		{400, "the form field email has more than one value", "/", "email=a&email[]=b", nil},
		{400, "more than one value", "/?email=b", `{"email":"a"}`, nil},
		{400, "differs from another field", "/", `{"email":"a","x":"&email=b&"}`, nil},
		{400, "must be valid JSON", "/", `{"email":"a"}&email=b`, []string{asForm}},
		{400, "plain UTF-8 text", "/", `{"email":{"$ne":""}}`, nil},
		{400, "plain UTF-8 text", "/", `{"email":"a\u0000b"}`, nil},
		{400, "at most 16 KiB", "/", "email=" + strings.Repeat("a", 16<<10+1), nil},
		{400, "1 KiB unless it is ASCII", "/", "email=" + strings.Repeat("ﷺ", 400), nil},
		{400, "more than one value", "/", "email=abc&email=Abc&email=aBc&email=abC&email=ABC", nil},
		{400, "a format that the rate limit does not read", "/?email=decoy", "<email>ann</email>", []string{"Content-Type: application/xml"}},
		{400, "not escaped", "/", "email=a;x=1", nil},
		{400, "one whole gzip stream", "/", gzipped(`email=a`) + gzipped(`&email=b`), []string{asGzip}},
		{400, "one whole gzip stream", "/", "email=a", []string{asGzip}},
		{400, "more than one Content-Type", "/", "email=a", []string{asForm, asJSON}},
		{403, "needs the JSON field /email or the form field email", "/", `{"email":" "}`, nil},
		{413, "over 32 KiB", "/", large, nil},
		{413, "over 32 KiB", "/", gzipped(large), []string{asGzip}},
		{415, "gzip, zstd or none", "/", "email=a", []string{"Content-Encoding: br"}},
		{415, "must be UTF-8", "/", `{"email":"+AGE-"}`, []string{asJSON + "; charset=utf-7"}},
	} {
		s.send("POST "+c.target, c.body, c.headers...).is(c.status).says(c.says)
	}
	s.upstreamSaw(0)
	s.send("POST /", "email=a").briefly("200·4")
}

func TestAFormRuleTakesEveryOrdinaryFormAndNoDecoyInJSON(t *testing.T) {
	s := open(t, oneRule(`{key: "form:name", limit: 9/h}`), nil)
	var form bytes.Buffer
	parts := multipart.NewWriter(&form)
	must(io.WriteString(must(parts.CreateFormField("name")), "ann"))
	must(io.WriteString(must(parts.CreateFormFile("list", "list.csv")), "age;name;town"))
	parts.Close()
	s.send("POST /", form.String(), "Content-Type: "+parts.FormDataContentType()).briefly("200·8")
	s.send("POST /?name=decoy", `{"name":"ann"}`, asJSON).is(400)
	s.send("POST /", `{"name":"ann","x":"&name=decoy&"}`, asForm).is(400)
}

func TestARefusalOfASmallBodyGivesTheWaitForItsWholeCost(t *testing.T) {
	s := open(t, oneRule("{limit: 100/100s, cost: {json: /n}}"), nil)
	s.send("POST /", `{"n":100}`, asJSON+"; charset=gbk").briefly("200·0")
	s.send("POST /", `{"n":80}`).is(429).has("Retry-After: 80")
}

func TestABodyIsNotReadOnceAnotherRuleRefuses(t *testing.T) {
	s := open(t, "rules: {r: "+login+", all: {limit: 1/h}}\nroutes: [{match: /, upstream: UPSTREAM, rules: [r, all]}]", nil)
	s.send("POST /", "email=a").briefly("200·0")
	r := s.request("POST /", "", "Expect: 100-continue")
	r.ContentLength, r.Body = 100, io.NopCloser(iotest.ErrReader(errors.New("the body was asked for")))
	response := must((&http.Transport{ExpectContinueTimeout: time.Minute, DisableKeepAlives: true}).RoundTrip(r))
	defer response.Body.Close()
	if response.StatusCode != http.StatusTooManyRequests {
		t.Errorf("the status is %d", response.StatusCode)
	}
}

func TestBodyKeysAreHashedAndCanBeOverridden(t *testing.T) {
	s := open(t, "log: {access: true}\n"+oneRule(`{key: "ip + json:/email", limit: 1/h, overrides: {"ip:127.0.0.1 + body:Boss@Example.org": 50/h}}`), nil)
	s.send("POST /", `{"email":"boss@example.org"}`).briefly("200·49")
	s.send("POST /", `{"email":"ann@example.org"}`).briefly("200·0")
	s.send("POST /", `{"email":"ann@example.org"}`).briefly("429·0")
	testserver.Eventually(t, "the refusal is logged", func() bool {
		return strings.Contains(s.logs.String(), "ip:127.0.0.1 + body:hmac-")
	})
	if hash := fmt.Sprintf("%x", sha256.Sum256([]byte("ann@example.org"))); strings.Contains(s.logs.String(), "example.org") || strings.Contains(s.logs.String(), hash[:16]) {
		t.Errorf("an e-mail or its plain hash is logged: %s", s.logs.String())
	}
}

func TestDecodedBodiesShareBodyMemoryAndGiveItBack(t *testing.T) {
	arrived, release := make(chan struct{}, 8), make(chan struct{})
	s := open(t, "body_memory: 8MiB\nmax_body: 4MiB\n"+oneRule(login), func(_ http.ResponseWriter, r *http.Request) {
		must(io.Copy(io.Discard, r.Body))
		if r.URL.Path == "/slow" {
			arrived <- struct{}{}
			<-release
		}
	})
	large := `{"email":"a","pad":"` + strings.Repeat("x", 4<<20-100) + `"}`
	// A response that lasts holds no body.
	var slow sync.WaitGroup
	for _, sent := range [][]string{{gzipped(large), asGzip}, {large}, {gzipped(large), asGzip}} {
		slow.Go(func() { s.send("POST /slow", sent[0], sent[1:]...).is(200); arrived <- struct{}{} })
		<-arrived
	}
	close(release)
	slow.Wait()

	// A body that is still arriving does, and leaves its sender no room to decode another.
	upload, feed := io.Pipe()
	r := s.request("POST /", "")
	r.Body, r.ContentLength = upload, int64(len(large))
	slow.Go(func() { must(http.DefaultTransport.RoundTrip(r)).Body.Close() })
	must(io.WriteString(feed, large[:3<<20]))
	testserver.Eventually(t, "there is no room", func() bool { return s.send("POST /", gzipped(large), asGzip).status == http.StatusServiceUnavailable })
	must(io.WriteString(feed, large[3<<20:]))
	feed.Close()
	slow.Wait()
	s.send("POST /", gzipped(large), asGzip).is(200)
}

func TestCostsFromTheRequest(t *testing.T) {
	for _, c := range []struct{ cost, body, header, want string }{
		{"{json: /n}", `{"n":2.5}`, "", "200·97"},
		{"{json: /n}", `{"n":0}`, "", "200·99"},
		{"{json: /n}", `{"n":2,"N":9,"n":3}`, "", "200·91"},
		{"{json: /n}", `{}`, "", "400"},
		{"{json: /n, default: 10}", `{"n":null}`, "", "200·90"},
		{"{json: /n, default: 10}", ``, "", "200·90"},
		{"{json: /n, default: 10}", `{"N":1}`, "", "200·90"},
		{"{json: /n, default: 10}", `{"n":-1}`, "", "400"},
		{"{json: /n, default: 10}", `{"n":"50"}`, "", "400"},
		{"{json: /n, default: 10}", `{"n":50`, "", "400"},
		{`{json_array: "", default: 1}`, `{"query":"{a}"}`, "", "200·99"},
		{`{json_array: "", default: 1}`, gzipped(`[{},{},{}]`), asGzip, "200·97"},
		{"{header: X-N, default: 5}", "", "", "200·95"},
		{"{header: X-N, default: 5}", "", "X-N: many", "400"},
		{"{per_body_bytes: 10}", strings.Repeat("x", 21), "", "200·97"},
		{"{per_body_bytes: 10}", gzipped(strings.Repeat("x", 500)), asGzip, "200·50"},
		{"{per_body_bytes: 10}", "", "", "200·99"},
		{"{per_body_bytes: 100000}", strings.Repeat("x", 2_000_000), "", "200·80"},
	} {
		s := open(t, oneRule("{limit: 100/h, cost: "+c.cost+"}"), func(_ http.ResponseWriter, r *http.Request) { must(io.Copy(io.Discard, r.Body)) })
		if got := s.send("POST /", c.body, cmp.Or(c.header, asJSON)); got.brief() != c.want {
			t.Errorf("%s of %.40q: %s, want %s: %s", c.cost, c.body, got.brief(), c.want, got.body)
		}
	}
}
