package fleet

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"hash/crc32"
	"slices"
	"time"
)

const (
	// A store cannot list its keys, so the overrides are spread over a fixed set of records.
	shardCount = 64
	// An override that has ended is remembered, so that a replica which missed its removal does not put it back.
	endedKept     = 35 * 24 * time.Hour
	endedPerShard = 256
)

// Override is an operator's limit for one key under one rule. Its times are Unix milliseconds.
type Override struct {
	Rule string `json:"rule"`
	Key  string `json:"key"`
	// Limits are in short form. A removed override has none.
	Limits []string `json:"limits,omitempty"`
	Note   string   `json:"note,omitempty"`
	// Revision is the time of the change, or just after the revision before it. The highest wins.
	Revision int64 `json:"revision"`
	// Until, if set, is when the override ends or was removed. From has no effect, but stored overrides
	// may have it, and it is part of their digest.
	From  int64 `json:"from,omitempty"`
	Until int64 `json:"until,omitempty"`
}

// Ended reports whether the override has been removed, or has run out.
func (o *Override) Ended(now time.Time) bool {
	return o.Limits == nil || o.Until != 0 && o.Until <= now.UnixMilli()
}

func compareNames(a, b Override) int {
	return cmp.Or(cmp.Compare(a.Rule, b.Rule), cmp.Compare(a.Key, b.Key))
}

func (o *Override) shard() int {
	return int(crc32.ChecksumIEEE([]byte(o.Rule+"\x00"+o.Key)) % shardCount)
}

// shard is one record's overrides, by rule and key. It is never changed in place.
type shard []Override

// merge keeps the latest revision of each override. Replicas get the same result in any order.
func merge(a, b shard) shard {
	all := slices.Concat(a, b)
	slices.SortFunc(all, func(x, y Override) int {
		if order := cmp.Or(compareNames(x, y), cmp.Compare(y.Revision, x.Revision)); order != 0 {
			return order
		}
		return bytes.Compare(encode(x), encode(y))
	})
	all = slices.CompactFunc(all, func(x, y Override) bool { return compareNames(x, y) == 0 })
	// Use the latest revision as the current time. Replicas whose clocks differ must forget the same
	// overrides.
	var latest int64
	for i := range all {
		latest = max(latest, all[i].Revision)
	}
	ended := slices.DeleteFunc(slices.Clone(all), func(o Override) bool { return !o.Ended(time.UnixMilli(latest)) })
	slices.SortStableFunc(ended, func(x, y Override) int { return cmp.Compare(y.Until, x.Until) })
	horizon := latest - endedKept.Milliseconds()
	if len(ended) > endedPerShard {
		horizon = max(horizon, ended[endedPerShard].Until)
	}
	return slices.DeleteFunc(all, func(o Override) bool { return o.Ended(time.UnixMilli(latest)) && o.Until <= horizon })
}

func (s shard) find(rule, key string) (Override, bool) {
	if i, found := slices.BinarySearchFunc(s, Override{Rule: rule, Key: key}, compareNames); found {
		return s[i], true
	}
	return Override{}, false
}

// digest is "" for an empty shard, as it is for one that was never written.
func (s shard) digest() string {
	if len(s) == 0 {
		return ""
	}
	sum := sha256.Sum256(encode(s))
	return hex.EncodeToString(sum[:8])
}
