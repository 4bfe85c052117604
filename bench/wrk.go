package main

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"time"

	"github.com/sluice/sluice/internal/testkit/testserver"
)

// wrkReport has wrk print its figures in full. A script without a response
// function does not slow it.
const wrkReport = `done = function(summary, latency)
  local e = summary.errors
  print(string.format("figures %d %d %d %d %d", summary.requests, e.status, e.connect + e.read + e.write + e.timeout,
    summary.duration, latency:percentile(99)))
end`

// wrkKeys has wrk send each of some keys in turn, as a path's last segment. The requests are made beforehand.
const wrkKeys = `
local requests, turn = {}, 0
init = function()
  for i = 1, %d do requests[i] = wrk.format(nil, "/" .. i) end
end
request = function()
  turn = turn %% #requests + 1
  return requests[turn]
end`

// wrkRun is what wrk has counted.
type wrkRun struct{ requests, refused, broken, micros, p99 int64 }

// runWrk loads a URL from 64 connections.
func runWrk(s *scope, url string, keys int, length time.Duration) (r wrkRun) {
	script, text := filepath.Join(s.TempDir(), "report.lua"), wrkReport
	if keys > 0 {
		text += fmt.Sprintf(wrkKeys, keys)
	}
	s.check(os.WriteFile(script, []byte(text), 0o600))
	seconds := fmt.Sprint(max(1, int(length.Seconds())))
	output, err := exec.CommandContext(s.Context(), testserver.Program(s, "wrk"), "-t1", "-c64", "-d", seconds, "-s", script, url).Output()
	s.check(err)
	_, figures, _ := strings.Cut(string(output), "figures")
	_, err = fmt.Sscan(figures, &r.requests, &r.refused, &r.broken, &r.micros, &r.p99)
	s.check(err)
	return r
}

// wrkSide returns a gateway under load. It has had a first second, which opens its connections and spends its burst.
func wrkSide(s *scope, name string, l gatewayLimit, g gateway) *side {
	result := &side{Name: name, Extras: map[string]float64{}}
	run := func(length time.Duration, burst int64) sample {
		r := runWrk(s, g.url, l.keys, length)
		// nginx's slowest rate gives a token back each minute.
		if admitted := r.requests - r.refused; r.broken > 0 || !l.refuses && r.refused > 0 || l.refuses && (admitted < burst || admitted > burst+1) {
			s.Fatalf("%s admitted %d and refused %d, with %d socket errors", name, admitted, r.refused, r.broken)
		}
		if runtime.GOOS == "linux" {
			result.Extras["MB at most"] = float64(g.PeakMemory(s)) / 1e6
		}
		return sample{float64(r.requests) * 1e6 / float64(r.micros), time.Duration(r.p99) * time.Microsecond}
	}
	run(time.Second, l.capacity)
	result.round = func() sample { return run(*roundLength, 0) }
	return result
}
