package sluice_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/sluice/sluice"
)

const ample = "1000000000/h"

func BenchmarkBucketAllow(b *testing.B) {
	bucket := sluice.NewBucket(parse(ample))
	b.ReportAllocs()
	for b.Loop() {
		if !bucket.Allow() {
			b.Fatal("refused")
		}
	}
}

// BenchmarkMemoryTake takes from known keys of 16 bytes, and reports the heap that each holds.
func BenchmarkMemoryTake(b *testing.B) {
	for _, count := range []int{1, 1_000_000} {
		b.Run(fmt.Sprint("keys=", count), func(b *testing.B) {
			keys := make([]string, count)
			for i := range keys {
				keys[i] = fmt.Sprintf("user:%011d", i)
			}
			ctx, before := b.Context(), heapBytes()
			limiter := limiterOn(nil, "", ample)
			for _, key := range keys {
				must(limiter.Take(ctx, key, 1))
			}
			held := heapBytes() - before
			b.ReportAllocs()
			for i := 0; b.Loop(); i++ {
				if d, _ := limiter.Take(ctx, keys[i%count], 1); !d.Allowed() {
					b.Fatal("refused")
				}
			}
			if stats := limiter.Config().Store.Stats(); stats.MemoryBuckets != int64(count) || stats.MemoryEvictions > 0 {
				b.Fatalf("the store holds %d of %d keys", stats.MemoryBuckets, count)
			}
			if count > 1 {
				b.ReportMetric(float64(held)/float64(count), "B/key")
			}
		})
	}
}

// BenchmarkMemoryKinds takes under a rate alone, and beside each record that a key can also have.
func BenchmarkMemoryKinds(b *testing.B) {
	for _, kind := range ratesWithOtherRecords {
		b.Run(kind.name, func(b *testing.B) {
			ctx, limiter, keys := b.Context(), must(sluice.NewLimiter(kind.config)), make([]string, 1000)
			for i := range keys {
				keys[i] = fmt.Sprintf("user:%011d", i)
			}
			b.ReportAllocs()
			for i := 0; b.Loop(); i++ {
				if d, _ := limiter.Take(ctx, keys[i%len(keys)], 1); !d.Allowed() {
					b.Fatal("refused")
				}
			}
		})
	}
}

var ratesWithOtherRecords = []struct {
	name   string
	config sluice.Config
}{
	{"rate", sluice.Config{Policy: parse(ample)}},
	{"rate+quota", sluice.Config{Policy: parse(ample, "1000000000000/month")}},
	{"rate+ban", sluice.Config{Policy: parse(ample), Ban: sluice.Ban{For: time.Hour}}},
	{"rate+observer", sluice.Config{Policy: parse(ample), Observer: func(sluice.Event) {}}},
}

func TestATakeInMemoryAllocatesNothing(t *testing.T) {
	for _, kind := range ratesWithOtherRecords {
		ctx, limiter := t.Context(), must(sluice.NewLimiter(kind.config))
		expect(t, "allocations under "+kind.name, testing.AllocsPerRun(100, func() { must(limiter.Take(ctx, "user:alice", 1)) }), 0)
	}
}
