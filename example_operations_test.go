package sluice_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"log/slog"
	"time"

	"github.com/sluice/sluice"
)

func ExampleLimiter_Charge() {
	ctx := context.Background()
	megabytes, _ := sluice.NewLimiter(sluice.Config{Policy: sluice.MustParsePolicy("100/day")})

	d, _ := megabytes.Charge(ctx, "alice", 130) // the size is known only afterwards
	fmt.Println(d.Remaining())
	d, _ = megabytes.Refund(ctx, "alice", 55)
	spent, _ := d.Utilization()
	fmt.Printf("%d left, %.0f%% spent\n", d.Remaining(), 100*spent)
	// Output:
	// -30
	// 25 left, 75% spent
}

func ExampleLimiter_Inspect() {
	ctx := context.Background()
	limiter, _ := sluice.NewLimiter(sluice.Config{Policy: sluice.MustParsePolicy("100/day")})
	if _, err := limiter.Take(ctx, "alice", 30); err != nil {
		log.Fatal(err)
	}
	d, _ := limiter.Inspect(ctx, "alice")
	fmt.Println(d.Exists(), d.Remaining())

	if err := limiter.Delete(ctx, "alice"); err != nil {
		log.Fatal(err)
	}
	d, _ = limiter.Inspect(ctx, "alice")
	fmt.Println(d.Exists(), d.Remaining())
	// Output:
	// true 70
	// false 100
}

func ExampleLimiter_Config() {
	ctx := context.Background()
	reads, _ := sluice.NewLimiter(sluice.Config{Name: "reads", Policy: sluice.MustParsePolicy("100/day")})

	cfg := reads.Config()
	cfg.Name = "writes" // the same store and policy, and buckets of its own
	writes, _ := sluice.NewLimiter(cfg)

	read, _ := reads.Take(ctx, "alice", 10)
	written, _ := writes.Take(ctx, "alice", 1)
	fmt.Println(read.Remaining(), written.Remaining())
	// Output: 90 99
}

func ExamplePeekAll() {
	perUser, _ := sluice.NewLimiter(sluice.Config{Policy: sluice.MustParsePolicy("10/day")})
	perTenant, _ := sluice.NewLimiter(sluice.Config{Policy: sluice.MustParsePolicy("8/day")})
	for _, rows := range []int64{9, 8, 8} {
		d, _ := sluice.PeekAll(context.Background(), perUser.Claim("alice", rows), perTenant.Claim("acme", rows))
		fmt.Println(rows, d.Allowed())
	}
	// Output:
	// 9 false
	// 8 true
	// 8 true
}

// A call waits a little for the service's pace, but is refused once its user's quota is spent.
func ExampleClaim_WithMaxWait() {
	ctx := context.Background()
	quota, _ := sluice.NewLimiter(sluice.Config{Policy: sluice.MustParsePolicy("2/day")})
	pace, _ := sluice.NewLimiter(sluice.Config{Policy: sluice.MustParsePolicy("1/10ms")})
	for range 3 {
		d, err := sluice.TakeAll(ctx, quota.Claim("alice", 1), pace.Claim("", 1).WithMaxWait(time.Second))
		if err != nil {
			log.Fatal(err)
		}
		if refused, ok := errors.AsType[*sluice.RefusedError](d.Wait(ctx)); ok {
			fmt.Println("come back in", refused.Decision.RetryAfter().Round(time.Hour))
		} else {
			fmt.Println("sent")
		}
	}
	// Output:
	// sent
	// sent
	// come back in 12h0m0s
}

type unreachable struct{}

func (unreachable) Update(context.Context, []string, func(time.Time, []sluice.Record) error) error {
	return errors.New("connection refused")
}

func ExampleOnStoreError() {
	ctx := context.Background()
	store, _ := sluice.NewStore(unreachable{}, sluice.StoreConfig{Timeout: time.Minute, Logger: slog.New(slog.DiscardHandler)})
	defer store.Close(ctx)

	for _, how := range []sluice.OnStoreError{sluice.Local, sluice.Allow, sluice.Deny} {
		limiter, _ := sluice.NewLimiter(sluice.Config{Name: "api", Policy: sluice.MustParsePolicy("100/h"), Store: store, OnStoreError: how})
		if d, _ := limiter.Take(ctx, "alice", 1); d.Degraded() {
			fmt.Println(how, d.Allowed(), d.Unavailable(), d.Cause())
		}
	}
	// Output:
	// local true false sluice: store: connection refused
	// allow true false sluice: store: connection refused
	// deny false true sluice: store: connection refused
}
