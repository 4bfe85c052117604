package fleet

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/sluice/sluice"
)

var noon = time.Date(2026, time.December, 26, 12, 0, 0, 0, time.UTC)

func emptyStore() *ownRecords {
	store, _ := sluice.NewMemoryStore(sluice.StoreConfig{})
	return RecordsOf(store).(*ownRecords)
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func put(t *testing.T, o *Overrides, key string, now time.Time, limits ...string) error {
	_, err := o.Put(t.Context(), Override{Rule: "api", Key: key, Limits: limits}, now)
	return err
}

func inForce(o *Overrides, now time.Time) map[string]string {
	limits := map[string]string{}
	for _, each := range o.All() {
		if !each.Ended(now) {
			limits[each.Key] = each.Limits[0]
		}
	}
	return limits
}

func TestReplicasAgreeOnTheLastChangeWhateverTheStoreLoses(t *testing.T) {
	for seed := range uint64(20) {
		random, store, now := rand.New(rand.NewPCG(seed, 0)), emptyStore(), noon
		replicas, want := []*Overrides{NewOverrides(store), NewOverrides(store), NewOverrides(store)}, map[string]string{}
		for step := range 100 {
			replica, key := replicas[random.IntN(len(replicas))], fmt.Sprint(random.IntN(8))
			switch now = now.Add(time.Second); random.IntN(5) {
			case 0:
				clear(store.values)
			case 1:
				check(t, replica.Sync(t.Context()))
			case 2:
				if put(t, replica, key, now) == nil {
					delete(want, key)
				}
			default:
				want[key] = fmt.Sprint(step+1, "/s")
				check(t, put(t, replica, key, now, want[key]))
			}
		}
		for _, replica := range slices.Concat(replicas, replicas) {
			check(t, replica.Sync(t.Context()))
		}
		for _, replica := range append(replicas, NewOverrides(store)) {
			if check(t, replica.Sync(t.Context())); fmt.Sprint(inForce(replica, now)) != fmt.Sprint(want) {
				t.Fatalf("seed %d: a replica has %v, want %v", seed, inForce(replica, now), want)
			}
		}
	}
}

func TestAChangeWinsThoughItsReplicasClockIsBehind(t *testing.T) {
	store := emptyStore()
	ahead, behind := NewOverrides(store), NewOverrides(store)
	check(t, put(t, ahead, "a", noon.Add(time.Hour), "1/s"))
	check(t, put(t, behind, "a", noon, "2/s"))
	if check(t, ahead.Sync(t.Context())); inForce(ahead, noon)["a"] != "2/s" {
		t.Errorf("the replica that is ahead has %v", ahead.All())
	}
}

func TestThereMayBeTenThousand(t *testing.T) {
	store := emptyStore()
	writer := NewOverrides(store)
	var shards [shardCount]shard
	for i := range MaxOverrides - 1 {
		o := Override{Rule: "api", Key: fmt.Sprint(i), Limits: []string{"1/s"}, Revision: noon.UnixMilli()}
		shards[o.shard()] = append(shards[o.shard()], o)
	}
	for n := range shards {
		writer.adopt([]int{n}, shards[n:n+1])
	}
	check(t, put(t, writer, "last", noon, "1/s"))

	other := NewOverrides(store)
	if err := put(t, other, "one more", noon, "1/s"); !errors.Is(err, ErrTooMany) || len(other.All()) != MaxOverrides {
		t.Fatalf("with %d overrides, one more gives %v", len(other.All()), err)
	}
	check(t, put(t, other, "last", noon, "2/s"))
	check(t, put(t, other, "7", noon))
	check(t, put(t, other, "one more", noon, "1/s"))
}

func TestRemovedOverridesAreBounded(t *testing.T) {
	var s shard
	for i := range int64(3 * endedPerShard) {
		s = append(s, Override{Rule: "api", Key: fmt.Sprint(i), Revision: noon.UnixMilli() + i, Until: noon.UnixMilli() + i})
	}
	if s = merge(s, nil); len(s) != endedPerShard {
		t.Errorf("%d are remembered, want %d", len(s), endedPerShard)
	}
	if s = merge(s, shard{{Rule: "api", Key: "new", Limits: []string{"1/s"}, Revision: noon.Add(endedKept + time.Hour).UnixMilli()}}); len(s) != 1 {
		t.Errorf("%d are remembered much later, want only the new one", len(s))
	}
}

func TestARecordOfALaterReleaseIsLeftAsItIsAndFailsAlone(t *testing.T) {
	store := emptyStore()
	writer := NewOverrides(store)
	check(t, put(t, writer, "a", noon, "1/s"))
	check(t, put(t, writer, "b", noon, "2/s"))
	const later = `{"format":4,"value":"anything"}`
	key := fmt.Sprintf("%s/%02d", indexKey, (&Override{Rule: "api", Key: "a"}).shard())
	store.values[key] = []byte(later)

	reader := NewOverrides(store)
	if err := put(t, reader, "a", noon, "3/s"); !errors.Is(err, errUnreadable) || string(store.values[key]) != later {
		t.Errorf("a change gives %v, and leaves %s", err, store.values[key])
	}
	check(t, put(t, reader, "c", noon, "3/s"))
	if got := fmt.Sprint(inForce(reader, noon)); got != "map[b:2/s c:3/s]" {
		t.Errorf("the overrides are %s", got)
	}
}
