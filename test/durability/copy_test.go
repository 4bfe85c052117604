package durability

import (
	"context"
	"database/sql"
	"fmt"
	"hash/crc64"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	_ "modernc.org/sqlite"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/internal/testkit/testserver"
	"github.com/sluice/sluice/redisstore"
)

func copyStore(t *testing.T, from, to string) string {
	t.Helper()
	output, err := testserver.Sluice("store", "copy", from, to).CombinedOutput()
	if err != nil {
		t.Fatalf("%v: %s", err, output)
	}
	return string(output)
}

func fileURL(t *testing.T) string { return "file:" + filepath.Join(t.TempDir(), "backup.db") }

// everyKind has a rule for each kind of record.
func everyKind(s *service, store string) string {
	return fmt.Sprintf(`
store: %s
grants: {secret: the secret that signs these grants}
rules:
  quota: {key: "param:key", limit: 100/month}
  slow: {key: "param:key", limit: 3/30d interval, ban: 1h}
routes:
  - {match: "/slow/{key}", upstream: &up %q, rules: slow}
  - {match: "/{key}", upstream: *up, rules: quota}`, store, s.url)
}

// useEveryKind returns what checks that another gateway has it all.
func useEveryKind(t *testing.T, g *testserver.Gateway) (arrived func(*testserver.Gateway)) {
	passed(7, "/a", g)
	g.Admin(http.MethodPost, "/v1/buckets/credit", map[string]any{"rule": "quota", "key": "param:a", "tokens": 50}, nil)
	g.Expect("200·2", "/slow/a")
	g.Expect("200·2 200·1 200·0 429·0", "/slow/banned")
	block(g, "param:rude")
	grant := g.Grant("quota", "param:granted", 5)
	g.Expect("200·4 200·3", "/granted", grant)
	return func(g *testserver.Gateway) {
		t.Helper()
		g.Expect("200·142", "/a")
		g.Expect("200·1", "/slow/a")
		expectIn(t, g.Get("/slow/banned").Body, "Banned")
		g.Expect("403", "/rude")
		g.Expect("200·2", "/granted", grant)
	}
}

func TestEveryKindOfRecordGoesRoundTheStores(t *testing.T) {
	t.Parallel()
	s, postgres, backup := newService(t), testserver.Postgres(t), fileURL(t)
	cluster := "redis://" + testserver.RedisCluster(t).Addrs[1]
	prefixed := fileWith(t, "\ufeffstore: {url: "+testserver.Redis(t).URL+", prefix: 'a[*]:'}\r\nadmin: {token: '${env:NOT_SET}'}\r\n")
	first := serve(t, everyKind(s, "{}"))
	arrived := useEveryKind(t, first)
	testserver.Eventually(t, "the file has it all", func() bool { return strings.Contains(copyStore(t, first.File(), backup), "Records: 6,") })
	first.Stop(syscall.SIGTERM)
	route := []string{first.File(), backup, cluster, prefixed, postgres.URL, fileURL(t)}
	for i := 1; i < len(route); i++ {
		copyStore(t, route[i-1], route[i])
		expectIn(t, copyStore(t, route[i-1], route[i]), "Records: 6, of which 0 changed the target. Overrides: 1.")
	}
	for _, store := range []string{"{topology: cluster, timeout: 10s, url: " + cluster + "}", "{timeout: 10s, url: '" + postgres.URL + "'}", route[len(route)-1]} {
		arrived(serve(t, everyKind(s, store)))
	}
	var days float64
	check(t, connect(t, postgres.URL).QueryRow(t.Context(), `SELECT extract(epoch FROM expires_at - now()) / 86400 FROM sluice_buckets WHERE key = 'slow:param:banned'`).Scan(&days))
	if days < 30 || days > 30.01 {
		t.Errorf("a bucket that is full in 30 days expires in %v", days)
	}
}

func TestARestoreIntoALiveStoreLowersNoCount(t *testing.T) {
	t.Parallel()
	s, server, backup := newService(t), testserver.Redis(t), fileURL(t)
	config := everyKind(s, "{timeout: 10s, url: "+server.URL+"}")
	g := serve(t, config)
	passed(30, "/more-before", g)
	passed(3, "/more-after", g)
	g.Admin(http.MethodPost, "/v1/buckets/credit", map[string]any{"rule": "quota", "key": "param:more-after", "tokens": 50}, nil)
	grant := g.Grant("quota", "param:granted", 5)
	g.Expect("200·4 200·3 200·2", "/granted", grant)
	g.Admin(http.MethodPost, "/v1/buckets/credit", map[string]any{"rule": "quota", "key": "param:equal", "tokens": 50}, nil)
	passed(2, "/equal", g)
	g.Expect("200·2 200·1", "/slow/a")
	block(g, "param:before")
	copyStore(t, g.File(), backup)
	g.Kill()

	server.Command(t, "flushall")
	g = serve(t, config)
	passed(5, "/more-before", g)
	passed(9, "/more-after", g)
	passed(2, "/equal", g)
	g.Expect("200·4", "/granted", grant)
	g.Expect("200·2", "/slow/a")
	block(g, "param:after")
	copyStore(t, backup, g.File())
	expect(t, "the larger count of the backup", g.Balance("quota", "param:more-before"), 70)
	expect(t, "the larger count of the store, with the backup's credit", g.Balance("quota", "param:more-after"), 141)
	expect(t, "an equal count, with the backup's credit", g.Balance("quota", "param:equal"), 148)
	g.Expect("200·1", "/granted", grant)
	expect(t, "the later write", g.Balance("slow", "param:a"), 2)
	awaitStatus(t, "/before", http.StatusForbidden, g)
	g.Expect("403", "/after")
}

func TestACopyThatCannotWorkSaysWhy(t *testing.T) {
	t.Parallel()
	live, server, target := serve(t, newService(t).under("1/month")), testserver.Redis(t), fileURL(t)
	server.Command(t, "acl", "setuser", "blind", "on", ">a-secret", "~*", "+@all", "-scan")
	for _, c := range [][3]string{
		{"memory", target, "cannot list its keys"},
		{"hazelcast://127.0.0.1:1", target, "cannot list its keys"},
		{server.URL, "ignite://127.0.0.1:1", "cannot list its keys"},
		{"mysql://a:a-secret@127.0.0.1:1", target, "want memory, file:PATH"},
		{"host=db password=a-secret", target, "want memory, file:PATH"},
		{server.URL, fileWith(t, "stor: "+server.URL), "stor"},
		{"redis://:a-secret@" + testserver.FreeAddr(t), target, "cannot read"},
		{"backup.db", target, "file:backup.db"},
		{"missing.yaml", target, "missing.yaml"},
		{target + "2", target, "no such file"},
		{server.URL, live.File(), "another process is using it"},
		{live.File(), "file:" + stateOf(live), "the same"},
		{server.URL, fileWith(t, "store: {prefix: 'sluice:2:', url: "+server.URL+"}"), "within the other"},
		{"redis://blind:a-secret@" + server.Addr, fileURL(t), "+scan +pttl"},
		{live.File(), "redis://:a-secret@" + testserver.FreeAddr(t), "cannot write to redis://127.0.0.1"},
	} {
		output, err := testserver.Sluice("store", "copy", c[0], c[1]).CombinedOutput()
		if expectIn(t, string(output), c[2]); err == nil || strings.Contains(string(output), "a-secret") {
			t.Errorf("copying %s to %s ended with %v: %s", c[0], c[1], err, output)
		}
	}
	_, err := os.Stat(strings.TrimPrefix(target, "file:"))
	expect(t, "no target was made", os.IsNotExist(err), true)
}

// digest sums a hash of each record, and so does not depend on their order.
type digest struct{ count, sum uint64 }

var crcTable = crc64.MakeTable(crc64.ECMA)

func (d *digest) add(key string, value []byte) {
	d.count++
	d.sum += crc64.Checksum(append([]byte(key), value...), crcTable)
}

// fillWithQuotas has some keys spend different amounts, and gives every other key a copy of one of their records.
func fillWithQuotas(t *testing.T, client *redis.ClusterClient, keys int) (all digest) {
	ctx, store := t.Context(), must(redisstore.New(client, redisstore.Config{StoreConfig: sluice.StoreConfig{Timeout: time.Minute}}))
	defer store.Close(context.Background())
	limiter := must(sluice.NewLimiter(sluice.Config{Name: "quota", Policy: sluice.MustParsePolicy("100/month"), Store: store}))
	var records [97][]byte
	pipeline := client.Pipeline()
	for i := range keys {
		key := fmt.Sprint("quota@month:param:many-", i)
		if i < len(records) {
			must(limiter.Take(ctx, fmt.Sprint("param:many-", i), int64(i+1)))
			records[i] = must(client.Get(ctx, "sluice:"+key).Bytes())
		}
		all.add(key, records[i%len(records)])
		if pipeline.Set(ctx, "sluice:"+key, records[i%len(records)], time.Hour); pipeline.Len() == 10_000 || i == keys-1 {
			must(pipeline.Exec(ctx))
		}
	}
	return all
}

func TestAMillionRecordsGoFromAClusterToAFileAndOnToPostgreSQL(t *testing.T) {
	testserver.Long(t)
	const keys, mostMemory = 1_000_000, 100 << 20
	s, cluster, postgres, backup := newService(t), testserver.RedisCluster(t), testserver.Postgres(t), fileURL(t)
	client := redis.NewClusterClient(&redis.ClusterOptions{Addrs: cluster.Addrs})
	defer client.Close()
	source := serve(t, everyKind(s, "{topology: cluster, url: redis://"+cluster.Addrs[0]+"}"))
	arrived, want := useEveryKind(t, source), fillWithQuotas(t, client, keys)

	for _, step := range []struct {
		from, to string
		stop     syscall.Signal
	}{{source.File(), backup, syscall.SIGKILL}, {backup, postgres.URL, syscall.SIGINT}} {
		p := testserver.Start(t, testserver.Sluice("store", "copy", step.from, step.to))
		testserver.Eventually(t, "it shows progress", func() bool { return strings.Contains(p.Output(), "records so far") })
		p.Signal(step.stop)
		expect(t, "an interrupted copy fails", p.ExitCode(t) != 0, true)

		p, start, peak := testserver.Start(t, testserver.Sluice("store", "copy", step.from, step.to)), time.Now(), 0
		for ; !p.Exited(); time.Sleep(50 * time.Millisecond) {
			// There is no such file once the process has ended, or outside Linux.
			status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", p.ID()))
			_, line, _ := strings.Cut(string(status), "VmHWM:")
			_, _ = fmt.Sscan(line, &peak)
		}
		expectIn(t, p.Output(), fmt.Sprintf("Records: %d,", keys+6))
		if t.Logf("the copy took %v and %d MB", time.Since(start), peak>>10); peak<<10 > mostMemory {
			t.Error("that is too much memory")
		}
	}

	const many = `SELECT key, state FROM sluice_buckets WHERE key LIKE '%many-%'`
	file := must(sql.Open("sqlite", backup))
	defer file.Close()
	for name, rows := range map[string]interface {
		Next() bool
		Scan(...any) error
	}{"the file": must(file.Query(many)), "PostgreSQL": must(connect(t, postgres.URL).Query(t.Context(), many))} {
		var got digest
		for rows.Next() {
			var key string
			var value []byte
			check(t, rows.Scan(&key, &value))
			got.add(key, value)
		}
		expect(t, "the records in "+name, got, want)
	}
	for _, store := range []string{backup, postgres.URL} {
		start := time.Now()
		g := serve(t, everyKind(s, store))
		t.Logf("a gateway on %.5s started in %v", store, time.Since(start))
		arrived(g)
		g.Expect(fmt.Sprint("200·", 100-(keys-1)%97-2), fmt.Sprint("/many-", keys-1))
	}
}
