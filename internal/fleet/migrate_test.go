package fleet

import (
	"fmt"
	"testing"

	"github.com/sluice/sluice"
)

func TestAnOverrideStoredWithACapitalMOpensAsMinutes(t *testing.T) {
	for written, want := range map[string]string{
		"10000/1M": "10000 per 1m", "5/M": "5 per 1m", "5 PER 15 M": "5 per 15m", "5r/M": "5 per 1m", "5 / 1.5M": "5 per 90s", "5/+2M": "5 per 2m",
		"5/1M aligned": "5 per 1m aligned", "5/1H30M": "5 per 90m", "5/5MS": "5 per 5ms", "5/Month in Europe/Madrid": "5 per month in Europe/Madrid",
	} {
		store := emptyStore()
		check(t, put(t, NewOverrides(store), "a", noon, "9/day", written))
		before := fmt.Sprintf("%s", store.values)

		reader := NewOverrides(store)
		check(t, reader.Sync(t.Context()))
		found, _ := reader.Find("api", "a")
		for _, o := range []Override{found, reader.All()[0]} {
			if policy, err := sluice.ParsePolicy(o.Limits[1]); err != nil || policy.String() != want || o.Limits[0] != "9/day" {
				t.Errorf("%s opens as %q with error %v, want %s", written, o.Limits, err, want)
			}
		}
		check(t, reader.Renew(t.Context()))
		if after := fmt.Sprintf("%s", store.values); after != before {
			t.Errorf("reading %s changed the store to %s", written, after)
		}
	}
}
