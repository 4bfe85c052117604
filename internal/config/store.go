package config

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/sluice/sluice/internal/config/stores"
	"github.com/sluice/sluice/internal/durations"
	"github.com/sluice/sluice/internal/meter"
	"github.com/sluice/sluice/internal/request"
	"github.com/sluice/sluice/internal/store/claim"
	"github.com/sluice/sluice/pgstore"
)

var keepDuration = longDuration(time.Millisecond, meter.MaxWait*time.Microsecond)

// keysOfStore lists the keys that only some kinds of store have.
var keysOfStore = map[stores.Kind][]string{
	stores.Redis:     {"prefix", "topology", "addrs", "master_name", "sentinel_username", "sentinel_password", "ca_file", "allow_eviction"},
	stores.Postgres:  {"locking", "table", "async_commit"},
	stores.Hazelcast: {"addrs", "ca_file"},
	stores.Ignite:    {"addrs", "ca_file"},
}

// storesWith returns the kinds of store that have a key, or none if all do.
func storesWith(key string) (kinds []string) {
	for kind, keys := range keysOfStore {
		if slices.Contains(keys, key) {
			kinds = append(kinds, string(kind))
		}
	}
	slices.Sort(kinds)
	return kinds
}

func (d *decoder) decodeStore(n node) {
	s := &d.config.Store
	found := map[string]node{"url": n}
	if n.isMapping() || n.isNull() {
		found = n.decode(d.storeFields())
	}
	if d.options.Store != "" {
		found["url"] = n.child(d.flag("--store", d.options.Store), "")
	}
	urlNode, hasURL := found["url"]
	if hasURL {
		var known bool
		s.URL, known = text(urlNode)
		if !known {
			s.URL = stores.UnknownURL
			return
		}
	}
	kind, err := s.Kind()
	if err != nil {
		urlNode.check(err)
		return
	}
	for _, name := range slices.Sorted(maps.Keys(found)) {
		if owners := storesWith(name); len(owners) > 0 && !slices.Contains(owners, string(kind)) {
			found[name].failf("applies only to %s, and the store is %s", strings.Join(owners, " or "), kind)
		}
	}
	if hasURL && urlNode.check(s.Check()) && kind == stores.File && d.options.Store == "" {
		s.URL = besideFile(s.URL, n.at.File)
	}
}

func (d *decoder) storeFields() fields {
	s := &d.config.Store
	return fields{
		"url":        nil,
		"timeout":    set(&s.Timeout, duration(time.Millisecond, time.Minute)),
		"keep":       set(&d.keep, keepDuration),
		"slot_ttl":   set(&s.SlotTTL, duration(100*time.Millisecond, durations.Day)),
		"replicas":   set(&s.Replicas, integer(1, 1_000_000)),
		"max_keys":   set(&s.MaxKeys, integer(1, 1_000_000_000)),
		"clock":      set(&s.LocalClock, choice(map[string]bool{"server": false, "local": true})),
		"key_secret": d.decodeKeySecret,
		"refusal_cache": func(n node) {
			on, ok := boolean(n)
			s.DisableRefusalCache = ok && !on
		},

		"prefix": set(&s.Prefix, oneLine),
		"topology": set(&s.Topology, choice(map[string]stores.Topology{
			"standalone": stores.Standalone, "cluster": stores.Cluster, "sentinel": stores.Sentinel,
		})),
		"addrs":             list(&s.Addrs, hostPort),
		"master_name":       set(&s.MasterName, oneLine),
		"sentinel_username": set(&s.SentinelUsername, oneLine),
		"sentinel_password": set(&s.SentinelPassword, text),
		"allow_eviction":    set(&d.config.AllowEviction, boolean),
		"ca_file":           set(&s.CA, authoritiesPEM),

		"locking":      set(&s.Locking, choice(map[string]pgstore.Locking{"row": pgstore.Row, "advisory": pgstore.Advisory})),
		"async_commit": set(&s.AsyncCommit, boolean),
		"table": func(n node) {
			if table, ok := text(n); ok {
				_, err := pgstore.Schema(table)
				s.Table = table
				n.check(err)
			}
		},
	}
}

// decodeKeySecret never quotes the value. It reads none only as it is written, so that no variable can turn the secret off.
func (d *decoder) decodeKeySecret(n node) {
	d.choseKeySecret = true
	if secret, ok := text(n); !ok || strings.EqualFold(n.yaml.Value, "none") {
		return
	} else if d.config.Store.KeySecret = secret; len(secret) < claim.MinSecretBytes {
		n.failf("needs %d bytes or more, as from openssl rand -hex 32", claim.MinSecretBytes)
	}
}

// isGuessable reports whether a source is likely to hold what a person has chosen, such as a password or an e-mail address.
func isGuessable(s request.Source) bool {
	name := strings.ToLower(s.Name)
	if s.InBody() {
		return strings.TrimPrefix(name, "/") != "model"
	}
	return s.ClientWritten() && slices.ContainsFunc([]string{"authorization", "pass", "pwd", "mail", "phone", "login", "username"},
		func(word string) bool { return strings.Contains(name, word) })
}

// checkKeySecret refuses to put the plain hashes of such values on a server, where others can read them.
func (d *decoder) checkKeySecret() {
	isServer := func(url string) bool {
		kind, err := stores.Config{URL: url}.Kind()
		return err == nil && kind != stores.Memory && kind != stores.File
	}
	for _, r := range d.config.Rules {
		_, metered := d.config.Usage.Rules[r.StoredName()]
		if !d.choseKeySecret && r.Key.Has(isGuessable) && (isServer(d.config.Store.URL) || metered && isServer(d.config.Usage.URL)) {
			d.fail(r.At, fmt.Sprintf("the rule %q has a key that can hold a password or an e-mail address, which whoever reads the store or the ledger could guess from its hash. "+
				"Set store.key_secret to 32 random bytes or more and, if the store is in use, run sluice store seal. To accept that risk, write key_secret: none", r.Name))
		}
	}
}
