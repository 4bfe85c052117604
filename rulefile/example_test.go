package rulefile_test

import (
	"context"
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"

	"github.com/sluice/sluice/rulefile"
)

func Example() {
	ctx := context.Background()
	rules, err := rulefile.Load("testdata/sluice.yaml") // 2 searches an hour, by address
	if err != nil {
		log.Fatal(err)
	}
	defer rules.Close(ctx)

	router := http.NewServeMux()
	router.HandleFunc("/", func(http.ResponseWriter, *http.Request) {})
	handler := rules.Wrap(router)
	get := func(target string) {
		w := httptest.NewRecorder()
		handler.ServeHTTP(w, httptest.NewRequest(http.MethodGet, target, nil))
		fmt.Println(target, w.Code)
	}
	get("/search")

	// Other work can spend from the same bucket, which a reload keeps.
	decision, _ := rules.Take(ctx, "searches", "ip:192.0.2.1", 1)
	fmt.Println(decision.Remaining(), rules.Reload())
	get("/search")
	searches, _ := rules.Limiter("searches")
	_, _ = searches.Reset(ctx, "ip:192.0.2.1")
	get("/search")
	get("/about")
	// Output:
	// /search 200
	// 0 <nil>
	// /search 429
	// /search 200
	// /about 200
}
