package durability

import (
	"strings"
	"syscall"
	"testing"

	"github.com/sluice/sluice/internal/testkit/testserver"
)

// named is a file whose one rule has a name, and perhaps more fields.
func (s *service) named(name, more, store string) string {
	return strings.NewReplacer("quota", name, "MORE", more).Replace(s.under("3/monthMORE")) + "store: '" + store + "'"
}

func TestServicesShareAStoreOnceEachNewQuotaIsKnownToBeNew(t *testing.T) {
	testserver.Long(t)
	t.Parallel()
	s, store := newService(t), testserver.Postgres(t).URL
	serve(t, s.named("unused", "", store))
	books := serve(t, s.named("books", "", store))
	books.AwaitStore()
	books.Expect("200·2", "/a")
	expectIn(t, refusal(t, fileWith(t, s.named("orders", "", store))), "stored_as: books", "stored_as: orders")
	serve(t, s.named("orders", ", stored_as: orders", store)).Expect("200·2", "/a")
	serve(t, s.named("orders", "", store)).Expect("200·1", "/a")
	books.Restart(syscall.SIGTERM)
	books.Expect("200·1", "/a")
}

func TestTwoServicesOfAnEarlierReleaseKeepSharingAStore(t *testing.T) {
	t.Parallel()
	s, server := newService(t), testserver.Redis(t)
	files := []string{s.named("books", "", server.URL), s.named("orders", ", stored_as: orders", server.URL)}
	for _, file := range files {
		g := serve(t, file)
		g.Expect("200·2", "/a")
		g.Stop(syscall.SIGTERM)
	}
	// That release kept no list of quotas.
	expect(t, "the lists", server.Command(t, "del", "sluice:{fleet}quotas"), "1")
	for _, name := range []string{"books", "orders"} {
		g := serve(t, s.named(name, "", server.URL))
		g.Expect("200·1", "/a")
		g.Stop(syscall.SIGTERM)
	}
}

func TestARenameInAnOutageIsRefusedOnceTheStoreIsBack(t *testing.T) {
	testserver.Long(t)
	t.Parallel()
	s, server := newService(t), testserver.LinkedRedis(t)
	store := "redis://" + server.PublicAddr()
	g := serve(t, s.named("quota", "", store))
	g.Expect("200·2 200·1 200·0", "/a")
	g.Stop(syscall.SIGTERM)

	server.Link.Unplug()
	g = serve(t, s.named("monthly", "", store))
	expect(t, "admitted in the outage", passed(3, "/a", g), 1)
	server.Link.Plug(t)
	expect(t, "the exit code", g.ExitCode(t), 1)
	// What it has charged under the new name must not pass for another service's.
	expectIn(t, refusal(t, g.File()), "stored_as: quota")
	serve(t, s.named("monthly", ", stored_as: quota", store)).Expect("429·0", "/a")
}

func TestAServiceStartsAgainAfterAnotherHasFilledTheirEmptiedStore(t *testing.T) {
	testserver.Long(t)
	t.Parallel()
	s, server := newService(t), testserver.Redis(t)
	books := serve(t, s.named("books", "", server.URL))
	books.Expect("200·2", "/a")
	books.Stop(syscall.SIGTERM)
	server.Command(t, "flushall")
	serve(t, s.named("orders", ", stored_as: orders", server.URL)).Expect("200·2", "/a")
	books.Restart(syscall.SIGTERM)
	books.Expect("200·2", "/a")
}
