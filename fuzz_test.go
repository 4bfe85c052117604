package sluice_test

import (
	"fmt"
	"reflect"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/sluice/sluice"
)

func FuzzParsePolicy(f *testing.F) {
	for _, seed := range []string{
		"100/min", "5 per 1.5 hours aligned", "10r/s", "2/2s Interval", "1000000000000000/3653d", "1/1d12h", "1/1001us", " Unlimited\r\n",
		"1/1d-1h", "1/.d", "1/month", "0/s",
	} {
		f.Add(seed)
	}
	capitalM := regexp.MustCompile(`( PER \d+)M\b`)
	f.Fuzz(func(t *testing.T, text string) {
		policy, err := sluice.ParsePolicy(text)
		if err != nil {
			if message := err.Error(); !strings.HasPrefix(message, "sluice: limit ") || strings.ContainsAny(message, "\r\n") {
				t.Fatalf("%q gives the error %q", text, message)
			}
			return
		}
		spellings := []string{policy.String()}
		if len(text) <= 50 {
			capitals := strings.ToUpper(policy.String())
			if capitalM.MatchString(capitals) {
				_, err := sluice.ParsePolicy(capitals)
				expectError(t, err, "months or minutes")
			}
			spellings = append(spellings, "\t"+strings.ReplaceAll(text, " ", "  ")+"\r\n", capitalM.ReplaceAllString(capitals, "${1}MIN"))
		}
		for _, spelling := range spellings {
			if again, err := sluice.ParsePolicy(spelling); err != nil || !reflect.DeepEqual(again, policy) {
				t.Fatalf("%q is %q, but %q is %q with error %v", text, policy, spelling, again, err)
			}
		}
		for _, limit := range policy.Limits() {
			expect(t, "a new bucket holds", must(sluice.NewBucket(policy).TakeUpTo(1e15)).Taken(), limit.Capacity)
		}
	})
}

func FuzzShortFormMeansItsNumbers(f *testing.F) {
	f.Add(int64(100), uint32(1), uint8(2), uint8(0))
	f.Add(int64(1e15), uint32(3653), uint8(4), uint8(1))
	f.Add(int64(1e15+1), uint32(1), uint8(0), uint8(2))
	f.Add(int64(1), uint32(213_504), uint8(4), uint8(0)) // as nanoseconds, it wraps round to 25 minutes
	units := []struct {
		name   string
		millis int64
	}{{"ms", 1}, {" seconds", 1000}, {"MIN", 60_000}, {" hrs", 3_600_000}, {"d", 86_400_000}}
	f.Fuzz(func(t *testing.T, capacity int64, count uint32, unitIndex, joinIndex uint8) {
		unit := units[int(unitIndex)%len(units)]
		text := fmt.Sprintf("%d%s%d%s", capacity, []string{"/", " per ", "r/"}[joinIndex%3], count, unit.name)
		millis := int64(count) * unit.millis
		valid := capacity >= 1 && capacity <= 1e15 && millis >= 1 && millis <= 3653*86_400_000
		policy, err := sluice.ParsePolicy(text)
		if valid != (err == nil) {
			t.Fatalf("%q gives the error %v", text, err)
		}
		if valid && !reflect.DeepEqual(policy, must(sluice.NewPolicy(sluice.Limit{Capacity: capacity, Period: time.Duration(millis) * time.Millisecond}))) {
			t.Fatalf("%q is read as %q", text, policy)
		}
	})
}
