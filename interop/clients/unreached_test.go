package clients

import (
	"net/http"
	"net/http/httptest"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/sluice/sluice/internal/testkit/testserver"
)

// In each program the first lookup of Sluice's name fails, as it does while a container is stopped.
const (
	pythonTakesOnce = `
import asyncio, socket, sys, time
from sluice_client import AsyncClient, Claim, Client
real = socket.getaddrinfo
def fail(*_, **__):
    socket.getaddrinfo = real
    raise socket.gaierror(socket.EAI_NONAME, "no such name")
socket.getaddrinfo = fail
async def main():
    await AsyncClient(sys.argv[1]).take(Claim("quota", "k"))
    await asyncio.sleep(60)
if sys.argv[2:]:
    asyncio.run(main())
Client(sys.argv[1]).take(Claim("quota", "k"))
time.sleep(60)`
	nodeTakesOnce = `
import dns from "node:dns";
import { Client } from "./client.js";
const real = dns.lookup;
dns.lookup = (name, options, done) => {
  dns.lookup = real;
  setImmediate(done, Object.assign(new Error("no such name"), { code: "ENOTFOUND" }));
};
await new Client(process.argv[1]).take({ rule: "quota", key: "k" });
setTimeout(() => {}, 60000);`
)

func TestATakeThatFoundNoSluiceIsReportedLater(t *testing.T) {
	for name, c := range map[string]struct {
		folder string
		words  []string
	}{
		"python":          {"python", []string{"python3", "-Bc", pythonTakesOnce, "URL", "async"}},
		"python-blocking": {"python", []string{"python3", "-Bc", pythonTakesOnce, "URL"}},
		"node":            {"node/src", []string{"node", "--input-type=module", "-e", nodeTakesOnce, "URL"}},
	} {
		t.Run(name, func(t *testing.T) {
			homeOf(t, name)
			paths := make(chan string, 16)
			server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				paths <- r.URL.Path
				_, _ = w.Write([]byte("{\"allowed\": true}\n"))
			}))
			t.Cleanup(server.Close)
			c.words[slices.Index(c.words, "URL")] = strings.Replace(server.URL, "127.0.0.1", "localhost", 1)
			cmd := exec.Command(c.words[0], c.words[1:]...)
			cmd.Dir = filepath.Join(testserver.Repository(), "clients", c.folder)
			testserver.Start(t, cmd)
			testserver.Eventually(t, "Sluice is called", func() bool { return len(paths) > 0 })
			if path := <-paths; path != "/v1/late/take" {
				t.Errorf("the call is of %s", path)
			}
		})
	}
}
