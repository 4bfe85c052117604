package logs_test

import (
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/sluice/sluice/internal/testkit/testserver"
)

func example(t *testing.T, name string) string {
	t.Helper()
	text, err := os.ReadFile(filepath.Join(testserver.Repository(), "examples/forward-auth", name))
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

func portOf(addr string) string { return strings.TrimPrefix(addr, "127.0.0.1:") }

// startExample runs the forward-auth example of Envoy and of Sluice, with more settings for Envoy's listener.
func startExample(t *testing.T, sluiceFile, settings string) (addr string) {
	t.Helper()
	program := installed(t, "envoy")
	addr, decisions := testserver.FreeAddr(t), testserver.FreeAddr(t)
	sluice := testserver.Start(t, testserver.Sluice("serve", "--admin", testserver.FreeAddr(t),
		"--config", save(t, "sluice.yaml", strings.ReplaceAll(sluiceFile, "127.0.0.1:8081", decisions))))
	config := strings.NewReplacer("8080", portOf(addr), "8081", portOf(decisions), "9000", portOf(service(t)),
		"stat_prefix: site", "stat_prefix: site\n                "+settings).Replace(example(t, "envoy.yaml"))
	envoy := testserver.Start(t, exec.Command(program, "--config-path", save(t, "envoy.yaml", config),
		"--concurrency", "1", "--disable-hot-restart", "--file-flush-interval-msec", "50"))
	sluice.AwaitListening(t, decisions)
	envoy.AwaitListening(t, addr)
	return addr
}

func TestTheLogsOfRealEnvoy(t *testing.T) {
	const (
		istio = `[%START_TIME%] "%REQ(:METHOD)% %REQ(X-ENVOY-ORIGINAL-PATH?:PATH)% %PROTOCOL%" %RESPONSE_CODE% %RESPONSE_FLAGS% ` +
			`%RESPONSE_CODE_DETAILS% %CONNECTION_TERMINATION_DETAILS% "%UPSTREAM_TRANSPORT_FAILURE_REASON%" %BYTES_RECEIVED% %BYTES_SENT% ` +
			`%DURATION% %RESP(X-ENVOY-UPSTREAM-SERVICE-TIME)% "%REQ(X-FORWARDED-FOR)%" "%REQ(USER-AGENT)%" "%REQ(X-REQUEST-ID)%" ` +
			`"%REQ(:AUTHORITY)%" "%UPSTREAM_HOST%" %UPSTREAM_CLUSTER% %UPSTREAM_LOCAL_ADDRESS% %DOWNSTREAM_LOCAL_ADDRESS% ` +
			`%DOWNSTREAM_REMOTE_ADDRESS% %REQUESTED_SERVER_NAME% %ROUTE_NAME%` + "\n"
		envoyGateway = `{start_time: "%START_TIME%", method: "%REQ(:METHOD)%", x-envoy-origin-path: "%REQ(X-ENVOY-ORIGINAL-PATH?:PATH)%", ` +
			`":authority": "%REQ(:AUTHORITY)%", response_code: "%RESPONSE_CODE%", downstream_remote_address: "%DOWNSTREAM_REMOTE_ADDRESS%", ` +
			`x-forwarded-for: "%REQ(X-FORWARDED-FOR)%", user-agent: "%REQ(USER-AGENT)%"}`
	)
	for name, format := range map[string]string{
		"default":              "",
		"Istio's text":         fmt.Sprintf(", log_format: {text_format_source: {inline_string: %q}}", istio),
		"Envoy Gateway's JSON": ", log_format: {json_format: " + envoyGateway + "}",
	} {
		t.Run(name, func(t *testing.T) {
			log := save(t, "access.log", "")
			const logger = `access_log: [{name: file, typed_config: {"@type": type.googleapis.com/envoy.extensions.access_loggers.file.v3.FileAccessLog, path: %q%s}}]`
			visit(t, startExample(t, example(t, "sluice.yaml"), fmt.Sprintf(logger, log, format)))
			expectReplay(t, func() string {
				text, _ := os.ReadFile(log) // an error is no lines yet
				return string(text)
			}, "198.51.100.7", agent)
		})
	}
}

func TestEnvoysExtAuthzLimitsAClient(t *testing.T) {
	addr := startExample(t, strings.Replace(example(t, "sluice.yaml"), "match: /api/", "match: POST shop.test/api/", 1), "")
	for i, c := range []struct {
		request string
		header  http.Header
		want    string
	}{
		{"POST /api/books?q=1", nil, "200 1"},
		{"GET /api/books", nil, "200 "},
		{"POST /other", nil, "200 "},
		{"POST /api/books", nil, "200 0"},
		{"POST /api/books", nil, "429 0"},
		{"POST //API/books", nil, "429 0"},
		{"POST /api/books", http.Header{"X-Forwarded-For": {"192.0.2.1"}, "Sluice-Token": {"invented"}}, "429 0"},
		{"POST /api/books", http.Header{"X-Forwarded-Uri": {"/other"}, "X-Forwarded-Method": {"GET"}, "X-Original-Url": {"http://a/"}}, "429 0"},
		{"POST /api/../other", nil, "400 "},
	} {
		method, target, _ := strings.Cut(c.request, " ")
		if c.header == nil {
			c.header = http.Header{}
		}
		status, header := send(t, method, "http://"+addr+target, c.header)
		got := fmt.Sprint(status, " ", header.Get("X-RateLimit-Remaining"))
		if got != c.want || (header.Get("Retry-After") != "") != (status == http.StatusTooManyRequests) {
			t.Errorf("request %d, %s: got %q with %v, want %q", i+1, c.request, got, header, c.want)
		}
	}
}

func TestOnlySluiceTellsEnvoyWhoIsCalling(t *testing.T) {
	addr := startExample(t, example(t, "sluice.yaml")+"identity: {forward_headers: true, api_keys: {clients: [{id: ann, key: key-of-ann, tenant: acme, plan: pro}]}}\n", "")
	for line, want := range map[string]string{
		"X-Api-Key: key-of-ann": "200 |ann|acme|pro", "Accept: */*": "200 |||", "Sluice-User: admin": "400 ", "Sluice-Api-Key-Id: bob": "400 ",
		"Sluice-Tenant: other": "400 ", "Sluice-Plan: staff": "400 ", "Sluice_User: admin": "400 ",
	} {
		name, value, _ := strings.Cut(line, ": ")
		status, header := send(t, http.MethodGet, "http://"+addr+"/other", http.Header{name: {value}})
		if got := fmt.Sprint(status, " ", header.Get("Saw-Identity")); got != want {
			t.Errorf("%s: got %q, want %q", line, got, want)
		}
	}
}
