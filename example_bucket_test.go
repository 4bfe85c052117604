package sluice_test

import (
	"context"
	"fmt"
	"log"
	"time"

	"github.com/sluice/sluice"
)

// A clock of your own tests code that is limited, without sleeping.
func ExampleNewBucketWithClock() {
	now := time.Now()
	bucket := sluice.NewBucketWithClock(sluice.MustParsePolicy("10/min"), func() time.Time { return now })

	d, _ := bucket.TakeUpTo(25)
	fmt.Println("took", d.Taken(), "and it is full again in", d.ResetAfter())

	now = now.Add(30 * time.Second)
	d, _ = bucket.Peek(6)
	fmt.Println(d.Remaining(), "are back, and 6 will be in", d.RetryAfter())
	d, _ = bucket.Peek(11)
	fmt.Println("11 never fit:", d.Never())
	d, _ = bucket.Reserve(11, time.Minute)
	fmt.Println("but a reservation may act after", d.Delay())
	// Output:
	// took 10 and it is full again in 1m0s
	// 5 are back, and 6 will be in 6s
	// 11 never fit: true
	// but a reservation may act after 36s
}

func ExampleBucket_Charge() {
	bucket := sluice.NewBucket(sluice.MustParsePolicy("10/day"))
	inDebt, _ := bucket.Charge(15)
	refunded, _ := bucket.Refund(100) // up to the capacity
	credited, _ := bucket.Credit(100) // past it
	fmt.Println(inDebt.Remaining(), refunded.Remaining(), credited.Remaining())
	// Output: -5 10 110
}

func ExampleBucket_Pause() {
	bucket := sluice.NewBucket(sluice.MustParsePolicy("10/min"))
	if _, err := bucket.Pause(time.Hour); err != nil {
		log.Fatal(err)
	}
	fmt.Println(bucket.Allow())

	d, _ := bucket.Reset()
	fmt.Println(d.Remaining(), bucket.Allow())
	// Output:
	// false
	// 10 true
}

func ExampleBucket_Wait() {
	bucket := sluice.NewBucket(sluice.MustParsePolicy("1/10ms"))
	for page := range 3 {
		if err := bucket.Wait(context.Background(), 1); err != nil {
			log.Fatal(err)
		}
		fmt.Println("fetching page", page)
	}
	// Output:
	// fetching page 0
	// fetching page 1
	// fetching page 2
}

func ExampleBucket_SetPolicy() {
	bucket := sluice.NewBucket(sluice.MustParsePolicy("100/day"))
	before, _ := bucket.Take(60)

	policy, err := sluice.ParsePolicy("200 per day") // from a setting, say
	if err == nil {
		err = bucket.SetPolicy(policy)
	}
	if err != nil {
		log.Fatal(err)
	}
	after, _ := bucket.Peek(0)
	fmt.Println(before.Remaining(), "became", after.Remaining(), "of", policy.Limits()[0].Capacity)
	// Output: 40 became 80 of 200
}
