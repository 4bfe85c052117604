package redisstore

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/sluice/sluice"
)

// swapScript writes records only if all are as they were read. For each key its arguments
// are the old value, the new one, and the milliseconds to keep that, or 0 to leave the key alone.
const swapScript = `
local stored = redis.call('MGET', unpack(KEYS))
for i = 1, #KEYS do
  if (stored[i] or '') ~= ARGV[3 * i - 2] then return 0 end
end
for i = 1, #KEYS do
  if ARGV[3 * i] == '0' then
  elseif ARGV[3 * i - 1] == '' then redis.call('DEL', KEYS[i])
  else redis.call('SET', KEYS[i], ARGV[3 * i - 1], 'PX', ARGV[3 * i]) end
end
return 1`

var errRecords = errors.New("Redis refused some records") //nolint:staticcheck // it is a name

// Update implements sluice.Backend, for the few records that are not buckets. Buckets go through Execute.
func (s *server) Update(ctx context.Context, keys []string, fn func(time.Time, []sluice.Record) error) error {
	return s.timed(func() error { return swap(ctx, s.client, s.prefix, keys, fn) })
}

// Update is as server's. The keys must share a hash tag.
func (c *cluster) Update(ctx context.Context, keys []string, fn func(time.Time, []sluice.Record) error) error {
	return c.timed(func() error { return swap(ctx, c.client, c.prefix, keys, fn) })
}

// swap is a compare-and-swap, as these records are seldom written. It gives the caller's time.
func swap(ctx context.Context, client redis.UniversalClient, prefix string, keys []string, fn func(time.Time, []sluice.Record) error) error {
	prefixed, call := make([]string, len(keys)), []any{"eval", swapScript, len(keys)}
	for i, key := range keys {
		prefixed[i], call = prefix+key, append(call, prefix+key)
	}
	for {
		stored, err := client.MGet(ctx, prefixed...).Result()
		if err != nil {
			return err
		}
		records := make([]sluice.Record, len(keys))
		for i := range records {
			value, _ := stored[i].(string)
			records[i].Value = []byte(value)
		}
		if err := fn(time.Now(), records); err != nil || !slices.ContainsFunc(records, func(r sluice.Record) bool { return r.Changed }) {
			return err
		}
		args := slices.Clip(call)
		for i, r := range records {
			old, _ := stored[i].(string)
			if r.Changed {
				args = append(args, old, r.Value, max(1, r.TTL.Milliseconds()))
			} else {
				args = append(args, old, "", 0)
			}
		}
		cmd := sentOnce{redis.NewCmd(ctx, args...)}
		if err := client.Process(ctx, cmd); err != nil || cmd.Val() == int64(1) {
			return withoutRecords(err)
		}
	}
}

// UpdateEach updates each record as a step of its own, in two round trips for all. So the keys may be in any hash slots.
func (s *server) UpdateEach(ctx context.Context, keys []string, fn func(i int, record *sluice.Record)) error {
	return swapEach(ctx, s.client, s.prefix, keys, fn)
}

// UpdateEach does on a cluster what it does on one server.
func (c *cluster) UpdateEach(ctx context.Context, keys []string, fn func(i int, record *sluice.Record)) error {
	return swapEach(ctx, c.client, c.prefix, keys, fn)
}

func swapEach(ctx context.Context, client redis.UniversalClient, prefix string, keys []string, fn func(int, *sluice.Record)) error {
	pipeline, reads, swaps := client.Pipeline(), make([]*redis.SliceCmd, len(keys)), map[int]*redis.Cmd{}
	for i, key := range keys {
		reads[i] = pipeline.MGet(ctx, prefix+key)
	}
	if _, err := pipeline.Exec(ctx); err != nil {
		return withoutRecords(err)
	}
	for i, key := range keys {
		old, _ := reads[i].Val()[0].(string)
		record := sluice.Record{Value: []byte(old)}
		if fn(i, &record); record.Changed {
			swaps[i] = pipeline.Eval(ctx, swapScript, []string{prefix + key}, old, record.Value, max(1, record.TTL.Milliseconds()))
		}
	}
	if _, err := pipeline.Exec(ctx); err != nil {
		return withoutRecords(err)
	}
	for i, cmd := range swaps {
		if cmd.Val() == int64(1) {
			continue
		}
		// A gateway has written the record meanwhile.
		err := swap(ctx, client, prefix, keys[i:i+1], func(_ time.Time, records []sluice.Record) error {
			fn(i, &records[0])
			return nil
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// withoutRecords keeps only the code of a server's error, since the rest may quote a record.
func withoutRecords(err error) error {
	if !fromServer(err) {
		return err
	}
	code, _, _ := strings.Cut(err.Error(), " ")
	return fmt.Errorf("%w with %s", errRecords, code)
}
