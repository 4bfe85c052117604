package proxy

import (
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"slices"
	"sync/atomic"
	"time"

	"github.com/sluice/sluice/internal/durations"
	"github.com/sluice/sluice/internal/upstream"
)

// A client that gives up after this long, on an upstream that has answered nobody
// meanwhile, counts as a failure. Clients often have a shorter timeout than the route.
const suspiciousSilence = time.Second

// upstreams sends a route's requests to its upstreams in rotation.
type upstreams struct {
	route   string
	logger  *slog.Logger
	targets []*target
	// multiplexed is set if every target is h2c, so that a request needs no socket of its own.
	multiplexed bool
	sent        atomic.Uint32
	failureLog  durations.LogPacer
}

// send moves on to another upstream only when one took no connection.
func (u *upstreams) send(f *forwarding) (answer *http.Response, err error) {
	if len(u.targets) == 1 {
		return u.try(u.targets[0], f)
	}
	for _, t := range u.inRotation() {
		if answer, err = u.try(t, f); !upstream.IsUnreachable(err) || f.out.Context().Err() != nil {
			break
		}
	}
	return answer, err
}

// try sends a request to one upstream, and learns from the outcome.
func (u *upstreams) try(t *target, f *forwarding) (answer *http.Response, err error) {
	out, sent, streams := &f.out, uptime(), f.isGRPC && t.MayMultiplex() && grpcMethod.MatchString(f.path)
	// A gRPC stream that has no deadline may be silent because it has nothing to say.
	mayBeSilent := streams && out.Header["Grpc-Timeout"] == nil
	switch t.setPath(out.URL, f.path); {
	case streams:
		answer, err = t.sendStream(out, &f.call)
	case f.detached != nil && f.detached.holdsSlots:
		answer, err = f.askHoldingSlots(t)
	default:
		f.call.Patient = false
		answer, err = t.RoundTrip(out, &f.call)
	}
	switch {
	case err == nil && (answer.StatusCode < http.StatusBadGateway || answer.StatusCode > http.StatusGatewayTimeout):
		if t.succeeded() && t.upLog.Due() {
			u.logger.Info("upstream is back", "route", u.route, "upstream", t.name)
		}
	case err == nil:
		u.failed(t, sent, fmt.Errorf("it answered %d", answer.StatusCode))
	case f.upload.broken():
	case out.Context().Err() != nil:
		if !mayBeSilent && f.upload.sent() && t.lastSuccess.Load() < sent && uptime()-sent >= int64(suspiciousSilence) {
			u.failed(t, sent, errors.New("clients gave up waiting for it"))
		}
	default:
		u.failed(t, sent, err)
		if !t.down() && u.failureLog.Due() {
			u.logger.Warn("upstream failed", "route", u.route, "upstream", t.name, "error", err)
		}
	}
	return answer, err
}

func (u *upstreams) failed(t *target, sent int64, cause error) {
	if t.failed(sent, upstream.IsUnreachable(cause)) && t.downLog.Due() {
		u.logger.Warn("upstream is down", "route", u.route, "upstream", t.name, "error", cause)
	}
}

func (t *target) up() bool { return !t.down() && (t.check == nil || !t.check.failing.Load()) }

// inRotation returns the targets to try: those in rotation, then those that are taken out.
func (u *upstreams) inRotation() []*target {
	var in, out, failing []*target
	for _, t := range u.targets {
		switch {
		case t.up():
			in = append(in, t)
		case t.check != nil && t.check.failing.Load():
			out = append(out, t)
		default:
			failing = append(failing, t)
		}
	}
	var trial []*target
	well, mayTakeOut := in, len(u.targets)/2
	for _, t := range failing {
		since, unreachable := t.failure()
		// If its peers fail too, the fault may lie with the requests, or with what they all depend on.
		peerSucceeds := slices.ContainsFunc(well, func(peer *target) bool { return peer.lastSuccess.Load() > since })
		if !unreachable && (mayTakeOut <= 0 || !peerSucceeds) {
			in = append(in, t)
			continue
		}
		if !unreachable {
			mayTakeOut--
		}
		if trial == nil && t.claimTrial() {
			trial = []*target{t}
		} else {
			out = append(out, t)
		}
	}
	if len(in) == 0 {
		in, out = out, nil
	}
	first := int((u.sent.Add(1) - 1) % uint32(max(1, len(in))))
	return slices.Concat(trial, in[first:], in[:first], out)
}
