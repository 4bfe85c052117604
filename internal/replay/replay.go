// Package replay runs logged requests through a configuration's real rules, on
// the log's clock and a memory store, and reports what they would have refused.
package replay

import (
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/sluice/sluice/internal/config"
	"github.com/sluice/sluice/internal/replay/logs"
)

const batchSize = 512

// Options adjust a replay.
type Options struct {
	// Host is that of the requests whose line names none.
	Host string
	// Suggest, unless 0, is the percentage of keys that suggested limits never refuse.
	Suggest float64
	// Unset names the configuration's variables that had no value, for the report.
	Unset []string
	// Progress, if set, is called often with the number of requests so far.
	Progress func(requests int64)
}

// Run replays logs. It contacts nothing that the configuration names.
func Run(ctx context.Context, cfg *config.Config, inputs []logs.Input, options Options) (*Report, error) {
	j, err := newJudge(cfg, options)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	// Reading apart uses a second core, and lets ctx end a wait on standard input.
	batches := make(chan batch, 4)
	go read(ctx, inputs, wantedHeaders(cfg), batches)
	for {
		var b batch
		select {
		case b = <-batches:
		case <-ctx.Done():
			return nil, ctx.Err()
		}
		for _, e := range b.entries {
			if err := j.judge(ctx, e); err != nil {
				return nil, err
			}
		}
		if options.Progress != nil {
			options.Progress(j.total.Requests)
		}
		switch {
		case b.err == nil:
		case !errors.Is(b.err, io.EOF):
			return nil, b.err
		case j.total.Requests == 0 && b.faults.Unreadable > 0:
			return nil, fmt.Errorf("no line is a request that replay can read; the first is %s", b.faults.FirstUnreadable[0])
		default:
			return j.report(b.faults), nil
		}
	}
}

// batch is some requests. The last has an error, if only io.EOF, and the faults.
type batch struct {
	entries []*logs.Entry
	err     error
	faults  logs.Faults
}

func read(ctx context.Context, inputs []logs.Input, headers []string, batches chan<- batch) {
	stream, err := logs.Open(inputs, headers)
	for more := true; more; more = err == nil {
		b := batch{entries: make([]*logs.Entry, 0, batchSize)}
		for err == nil && len(b.entries) < batchSize {
			var e *logs.Entry
			if e, err = stream.Next(); err == nil {
				b.entries = append(b.entries, e)
			}
		}
		if b.err = err; errors.Is(err, io.EOF) {
			b.faults = stream.Faults
		}
		select {
		case batches <- b:
		case <-ctx.Done():
			return
		}
	}
}
