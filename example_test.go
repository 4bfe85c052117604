package sluice_test

import (
	"context"
	"fmt"
	"log"
	"time"

	"github.com/sluice/sluice"
)

func Example() {
	ctx := context.Background()
	limiter, err := sluice.NewLimiter(sluice.Config{Policy: sluice.MustParsePolicy("2/min")})
	if err != nil {
		log.Fatal(err)
	}
	for range 3 {
		d, err := limiter.Take(ctx, "user:alice", 1)
		if err != nil {
			log.Fatal(err)
		}
		fmt.Println(d.Allowed(), d.Remaining(), d.RetryAfter().Round(10*time.Second))
	}
	// Output:
	// true 1 0s
	// true 0 0s
	// false 0 30s
}

func ExampleBucket() {
	bucket := sluice.NewBucket(sluice.MustParsePolicy("100/h", "2/min"))
	fmt.Println(bucket.Allow(), bucket.Allow(), bucket.Allow())
	// Output: true true false
}

func ExampleConfig_lease() {
	ctx := context.Background()
	// Any shared store will do, such as one from redisstore or pgstore.
	store, _ := sluice.NewStore(&mapBackend{}, sluice.StoreConfig{})
	defer store.Close(ctx) // returns the tokens that are still leased

	limiter, _ := sluice.NewLimiter(sluice.Config{
		Name: "everyone", Policy: sluice.MustParsePolicy("100000/s"), Store: store, Lease: 100 * time.Millisecond,
	})
	admitted := 0
	for range 10_000 {
		if d, _ := limiter.Take(ctx, "global", 1); d.Allowed() {
			admitted++
		}
	}
	fmt.Println(admitted, "admitted")
	fmt.Println("most of them in memory:", store.Stats().Calls < 5000)
	// Output:
	// 10000 admitted
	// most of them in memory: true
}

func ExampleNewPolicy() {
	policy, err := sluice.NewPolicy(
		sluice.Limit{Name: "burst", Capacity: 50, Tokens: 10, Period: time.Second},
		sluice.Limit{Name: "quota", Capacity: 10_000, Period: 24 * time.Hour, Refill: sluice.Aligned},
	)
	fmt.Println(policy, err)
	// Output: 10 per 1s (capacity 50), 10000 per 1d aligned <nil>
}

func ExampleTakeAll() {
	ctx := context.Background()
	perUser, _ := sluice.NewLimiter(sluice.Config{Policy: sluice.MustParsePolicy("8/h")})
	global, _ := sluice.NewLimiter(sluice.Config{Policy: sluice.MustParsePolicy("100/day")})
	for range 2 {
		d, _ := sluice.TakeAll(ctx, perUser.Claim("user:alice", 5), global.Claim("", 1))
		fmt.Println(d.Allowed(), d.Claims()[0].Remaining(), d.Claims()[1].Remaining())
	}
	// Output:
	// true 3 99
	// false 3 99
}

func ExampleLimiter_Wait() {
	limiter, _ := sluice.NewLimiter(sluice.Config{Policy: sluice.MustParsePolicy("1/h")})
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()

	fmt.Println(limiter.Wait(ctx, "job", 1))
	// The next token is an hour away, which is past the deadline, so this fails at once.
	fmt.Println(limiter.Wait(ctx, "job", 1) != nil)
	// Output:
	// <nil>
	// true
}

func ExampleLimiter_Reserve() {
	limiter, _ := sluice.NewLimiter(sluice.Config{Policy: sluice.MustParsePolicy("10/h")})
	d, _ := limiter.Reserve(context.Background(), "export", 15, time.Hour)
	fmt.Println(d.Allowed(), d.Remaining(), d.Delay())
	// Output: true -5 30m0s
}

func ExampleLimiter_TakeUpTo() {
	limiter, _ := sluice.NewLimiter(sluice.Config{Policy: sluice.MustParsePolicy("100/h")})
	d, _ := limiter.TakeUpTo(context.Background(), "mailer", 250)
	fmt.Println("send", d.Taken(), "of 250 now")
	// Output: send 100 of 250 now
}

func ExampleLimiter_Credit() {
	ctx := context.Background()
	limiter, _ := sluice.NewLimiter(sluice.Config{Policy: sluice.MustParsePolicy("100/day")})
	d, _ := limiter.Credit(ctx, "user:alice", 500)
	fmt.Println(d.Remaining())
	d, _ = limiter.Reset(ctx, "user:alice")
	fmt.Println(d.Remaining())
	// Output:
	// 600
	// 100
}

func ExampleLimiter_Pause() {
	ctx := context.Background()
	limiter, _ := sluice.NewLimiter(sluice.Config{Policy: sluice.MustParsePolicy("100/s")})
	paused, _ := limiter.Pause(ctx, "provider", time.Hour)
	d, _ := limiter.Take(ctx, "provider", 1)
	fmt.Println(paused.PausedFor(), d.Allowed(), d.Remaining())
	// Output: 1h0m0s false 100
}

func ExampleLimiter_WithPolicy() {
	ctx := context.Background()
	limiter, _ := sluice.NewLimiter(sluice.Config{Policy: sluice.MustParsePolicy("100/day")})
	d, _ := limiter.Take(ctx, "user:alice", 60)
	fmt.Println(d.Remaining())

	raised, _ := limiter.WithPolicy(sluice.MustParsePolicy("200/day").WithOnChange(sluice.Additive).WithVersion(1))
	d, _ = raised.Peek(ctx, "user:alice", 0)
	fmt.Println(d.Remaining())
	// Output:
	// 40
	// 140
}

func ExampleSettle() {
	ctx := context.Background()
	limiter, _ := sluice.NewLimiter(sluice.Config{Policy: sluice.MustParsePolicy("1000/day")})
	estimate, _ := limiter.Take(ctx, "tenant:acme", 400)
	// The work turns out to cost 100.
	settled, _ := sluice.Settle(ctx, estimate, 100)
	fmt.Println(estimate.Remaining(), settled.Remaining())
	// Output: 600 900
}

func ExampleDecision_Limits() {
	d, _ := sluice.NewBucket(sluice.MustParsePolicy("100/min", "10/s")).Take(4)
	for state := range d.Limits() {
		fmt.Println(state.Limit.Name, state.Remaining, state.ResetAfter)
	}
	// Output:
	// 1m 96 2.4s
	// 1s 6 400ms
}
