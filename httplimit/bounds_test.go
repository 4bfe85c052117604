package httplimit_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/sluice/sluice/httplimit"
)

func TestTheBoundsOfAConfig(t *testing.T) {
	one := func(r httplimit.Rule) httplimit.Config {
		r.Limiter = limiter("r", "1/s")
		return httplimit.Config{Rules: []httplimit.Rule{r}}
	}
	status := func(n int64) httplimit.Config { return one(httplimit.Rule{Status: int(n)}) }
	cost := func(n int64) httplimit.Config { return one(httplimit.Rule{Cost: httplimit.FixedCost(n)}) }
	for _, c := range []struct {
		want     string
		config   func(int64) httplimit.Config
		at, step int64
	}{
		{"from 400 to 599", status, 400, -1}, {"from 400 to 599", status, 599, 1},
		{"from 1 to 10^15", cost, 1, -1}, {"from 1 to 10^15", cost, 1e15, 1},
		{"from 0 to 1m", func(n int64) httplimit.Config { return one(httplimit.Rule{MaxWait: time.Duration(n)}) }, int64(time.Minute), 1},
		{"from 1 to 128", func(n int64) httplimit.Config {
			return httplimit.Config{Proxies: httplimit.Proxies{IPv6Prefix: int(n)}}
		}, 128, 1},
		{"at most 16 steps", func(n int64) httplimit.Config {
			return one(httplimit.Rule{Cost: httplimit.JSONArrayCost(strings.Repeat("/a", int(n)))})
		}, 16, 1},
		{"at most 32 rules", func(n int64) (cfg httplimit.Config) {
			for i := range n {
				cfg.Rules = append(cfg.Rules, httplimit.Rule{Limiter: limiter(fmt.Sprint(i), "1/s")})
			}
			return cfg
		}, 32, 1},
	} {
		if _, err := httplimit.New(c.config(c.at)); err != nil {
			t.Errorf("at the bound: %v", err)
		}
		if _, err := httplimit.New(c.config(c.at + c.step)); !strings.Contains(fmt.Sprint(err), c.want) {
			t.Errorf("got error %v, want one with %q", err, c.want)
		}
	}
}

// spaces is a body without end, which counts what is read of it.
type spaces struct{ read int }

func (s *spaces) Read(p []byte) (int, error) {
	s.read += copy(p, strings.Repeat(" ", len(p)))
	return len(p), nil
}

func TestACostIsReadFromAtMost1MiB(t *testing.T) {
	cost := httplimit.JSONArrayCost("")
	for size, want := range map[int]int{1 << 20: 200, 1<<20 + 1: 413} {
		for _, stated := range []int64{int64(size), -1} {
			r := posting("[1, 2]" + strings.Repeat(" ", size-6))
			r.ContentLength = stated
			status, _, _ := charged(cost, r)
			expect(t, fmt.Sprintf("the status of %d bytes, stated as %d", size, stated), status, want)
		}
	}
	for stated, want := range map[int64]int{1<<20 + 1: 0, -1: 1<<20 + 1} {
		body := &spaces{}
		r := httptest.NewRequest(http.MethodPost, "/", body)
		r.ContentLength = stated
		status, _, _ := charged(cost, r)
		expect(t, "the status, and the bytes read", [2]int{status, body.read}, [2]int{413, want})
	}
}

func TestACostInAHeaderIsAtMostTheLargestCapacity(t *testing.T) {
	for value, want := range map[string]string{"1000000000000000": "200 1000000000000000", "1000000000000001": "400 0", "0": "200 1", "-1": "400 0"} {
		r := posting("")
		r.Header.Set("X-Cost", value)
		status, spent, _ := charged(httplimit.HeaderCost("X-Cost"), r)
		expect(t, value, fmt.Sprint(status, spent), want)
	}
}

func TestOnlyFourGrantsAreTried(t *testing.T) {
	if _, err := httplimit.NewGrants(make([]byte, 31)); !strings.Contains(fmt.Sprint(err), "32 bytes or more") {
		t.Errorf("a secret of 31 bytes gives the error %v", err)
	}
	grants := must(httplimit.NewGrants(make([]byte, 32)))
	h := must(httplimit.New(httplimit.Config{
		Grants: grants, Rules: []httplimit.Rule{{Limiter: limiter("r", "1/day"), Key: httplimit.Global(), Cost: httplimit.FixedCost(2)}},
	})).Wrap(nothing)
	issue := func(rule string) string {
		grant, _, err := grants.Issue(rule, "global", 100, time.Hour)
		return must(grant, err)
	}
	own, three := issue("r"), strings.Join([]string{issue("a"), issue("b"), issue("c")}, ", ")
	expect(t, "the fourth", call(t.Context(), h, httplimit.GrantHeader, three+", "+own).Code, 200)
	expect(t, "the fifth", call(t.Context(), h, httplimit.GrantHeader, three+", "+issue("d")+", "+own).Code, 429)
	expect(t, "the fifth, on a line of its own", call(t.Context(), h, httplimit.GrantHeader, three+", "+issue("d"), httplimit.GrantHeader, own).Code, 429)
}
