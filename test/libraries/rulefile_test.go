package libraries

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/gin-gonic/gin"
	"github.com/go-chi/chi/v5"
	"github.com/golang-jwt/jwt/v5"
	"github.com/labstack/echo/v4"

	"github.com/sluice/sluice/httplimit"
	"github.com/sluice/sluice/internal/testkit/testserver"
	"github.com/sluice/sluice/rulefile"
)

// describe is the handler of /books/ID under each router. It shows what reached it.
func describe(w http.ResponseWriter, r *http.Request, id string) {
	decision, _ := httplimit.DecisionFrom(r.Context())
	fmt.Fprintf(w, "%s, %d rules, %s", id, len(decision.Claims()), must(io.ReadAll(r.Body)))
}

func routers() map[string]http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("/books/{id}", func(w http.ResponseWriter, r *http.Request) { describe(w, r, r.PathValue("id")) })
	withChi := chi.NewRouter()
	withChi.Route("/books", func(books chi.Router) {
		books.HandleFunc("/{id}", func(w http.ResponseWriter, r *http.Request) { describe(w, r, chi.URLParam(r, "id")) })
	})
	withGin := gin.New()
	withGin.Any("/books/:id", func(c *gin.Context) {
		c.Stream(func(io.Writer) bool {
			describe(c.Writer, c.Request, c.Param("id"))
			return false
		})
	})
	withEcho := echo.New()
	withEcho.Any("/books/:id", func(c echo.Context) error {
		describe(c.Response(), c.Request(), c.Param("id"))
		return nil
	})
	return map[string]http.Handler{"mux": mux, "chi": withChi, "gin": withGin, "echo": withEcho}
}

// post returns the status, the tokens that remain, and the body of a 200.
func post(url, body string) string {
	r := must(http.NewRequest(http.MethodPost, url, strings.NewReader(body)))
	r.Header.Set("X-API-Key", "key-of-ann")
	response := must(http.DefaultClient.Do(r))
	defer response.Body.Close()
	text := fmt.Sprint(response.StatusCode, " ", response.Header.Get("X-RateLimit-Remaining"))
	if response.StatusCode == http.StatusOK {
		text += " " + string(must(io.ReadAll(response.Body)))
	}
	return strings.TrimSpace(text)
}

func TestARulesFileSharesBucketsWithAGatewayUnderEachRouter(t *testing.T) {
	upstream := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
	defer upstream.Close()
	text := fmt.Sprintf(`
store: {url: "redis://%s", timeout: 10s, key_secret: a-secret-of-thirty-two-bytes-or-more}
identity: {api_keys: {clients: [{id: ann, key: key-of-ann, plan: pro}]}}
rules:
  reviews: {key: "api_key + route + param:id + json:/email", limit: 1/day, plans: {pro: 3/day}}
routes:
  - {name: reviews, match: "POST /books/{id}", upstream: %q, rules: reviews}
`, testserver.Redis(t).Addr, upstream.URL)
	gateway := testserver.Serve(t, testserver.Sluice(), text)
	gateway.AwaitStore()

	// What only a gateway needs is not there for the service.
	path := filepath.Join(t.TempDir(), "sluice.yaml")
	write := func(text string) {
		text += `tls: {cert: missing.pem, key: missing.pem}` + "\n" + `admin: {token: "${env:NO_SUCH_TOKEN}"}`
		expect(t, "writing the file", os.WriteFile(path, []byte(strings.Replace(text, upstream.URL, "${env:NO_SUCH_URL}", 1)), 0o600), nil)
	}
	write(text)
	rules := must(rulefile.Load(path))
	defer rules.Close(t.Context())

	const review = `{"email":"Ann@example.org"}`
	var service *httptest.Server
	for name, router := range routers() {
		service = httptest.NewServer(rules.Wrap(router))
		defer service.Close()
		book := "/books/Of-" + name
		expect(t, name, post(service.URL+book, review), "200 2 Of-"+name+", 1 rules, "+review)
		expect(t, name, post(gateway.URL+book, `{"email":"ann@example.org"}`), "200 1")
		expect(t, name, post(service.URL+book, review), "200 0 Of-"+name+", 1 rules, "+review)
		expect(t, name, post(gateway.URL+book, review), "429 0")
		expect(t, name, post(service.URL+book, review), "429 0")
		expect(t, name+", with no route", post(service.URL+"/elsewhere", ""), "404")
		expect(t, name+", with dots", post(service.URL+"/books/..", review), "400")
	}

	write(strings.Replace(text, "3/day", "3/dya", 1))
	if err := rules.Reload(); err == nil || !strings.Contains(err.Error(), "sluice.yaml:5") {
		t.Errorf("reloading a bad file gives %v", err)
	}
	expect(t, "under the old file", post(service.URL+"/books/a", review)[:5], "200 2")
	write(strings.Replace(text, "3/day", "9/day", 1))
	expect(t, "reloading", rules.Reload(), nil)
	expect(t, "under the new file", post(service.URL+"/books/b", review)[:5], "200 8")
}

func loadRules(t *testing.T, text string) *rulefile.Rules {
	path := filepath.Join(t.TempDir(), "sluice.yaml")
	expect(t, "writing the file", os.WriteFile(path, []byte(text), 0o600), nil)
	rules := must(rulefile.Load(path))
	t.Cleanup(func() { rules.Close(context.Background()) })
	return rules
}

func TestNoLimiterSpendsPastTheLedger(t *testing.T) {
	rules := loadRules(t, "store: file:sluice.db\nusage: {}\nrules: {billed: {limit: 5/month}, burst: {limit: 5/s}}\nroutes: [{match: /, rules: [billed, burst]}]")
	if _, err := rules.Limiter("billed"); err == nil || !strings.Contains(err.Error(), "use Rules.Take") {
		t.Errorf("a limiter of a billed rule gives %v", err)
	}
	expect(t, "what a take leaves", must(rules.Take(t.Context(), "billed", "user:ann", 1)).Remaining(), 4)
	must(rules.Limiter("burst"))
}

func TestAKeyInGoHasTheBucketsOfTheSameKeyInAFile(t *testing.T) {
	const secret = "a-secret-of-thirty-two-bytes-or-more"
	org, sub, team, user := httplimit.Claim("org"), httplimit.Claim("sub"), httplimit.Header("X-Team"), httplimit.Header("X-User")
	first, all := httplimit.FirstOf, httplimit.AllOf
	for _, c := range []struct {
		written string
		key     httplimit.Key
		shares  *bool
		// left is after each of four requests, which have 42 first as their org and team, and then as their sub and user.
		left string
	}{
		{"[claim:org, claim:sub]", first(org, sub), new(false), "8 7 8 7"},
		{"[claim:org, claim:sub], shares_keys: true", first(org, sub), new(true), "8 7 6 5"},
		{"[header:X-Team, header:X-User, ip]", first(team, first(user, httplimit.ClientIP())), new(false), "8 7 8 7"},
		{"[claim:org + ip, claim:sub + ip]", all(first(org, sub), httplimit.ClientIP()), new(false), "8 7 8 7"},
		{"[claim:org + ip, claim:sub]", first(all(org, httplimit.ClientIP()), sub), nil, "8 7 8 7"},
		{"[header:X-Team, claim:sub]", first(team, sub), nil, "8 7 8 7"},
	} {
		rules := loadRules(t, fmt.Sprintf("identity: {jwt: {secret: %s}}\nrules: {api: {limit: 9/day, key: %s}}\nroutes: [{match: /, rules: api}]", secret, c.written))
		var claims map[string]string
		inGo := must(httplimit.New(httplimit.Config{
			Identify: func(*http.Request) httplimit.Identity { return httplimit.Identity{Claims: claims} },
			Rules:    []httplimit.Rule{{Limiter: must(rules.Limiter("api")), Key: c.key, SharesKeys: c.shares}},
		}))
		var left []string
		for _, names := range [][2]string{{"org", "X-Team"}, {"sub", "X-User"}} {
			claims = map[string]string{names[0]: "42"}
			token := jwt.NewWithClaims(jwt.SigningMethodHS256, jwt.MapClaims{names[0]: "42", "exp": time.Now().Add(time.Hour).Unix()})
			for _, handler := range []http.Handler{rules.Wrap(http.NotFoundHandler()), inGo.Wrap(http.NotFoundHandler())} {
				w, r := httptest.NewRecorder(), httptest.NewRequest(http.MethodGet, "/", nil)
				r.Header.Set("Authorization", "Bearer "+must(token.SignedString([]byte(secret))))
				r.Header.Set(names[1], "42")
				handler.ServeHTTP(w, r)
				left = append(left, w.Header().Get("X-RateLimit-Remaining"))
			}
		}
		expect(t, c.written, strings.Join(left, " "), c.left)
	}
}
