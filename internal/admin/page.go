package admin

import (
	"net/http"

	"github.com/sluice/sluice/internal/web"
)

const index = `Sluice admin listener, for this one replica

Open:
  GET  /healthz
  GET  /readyz
  GET  /metrics

With Authorization: Bearer TOKEN:
  GET  /v1/rules
  GET  /v1/stats
  GET  /v1/top?rule=RULE
  GET  /v1/buckets?rule=RULE&key=KEY
  POST /v1/buckets/reset    {"rule", "key"}
  POST /v1/buckets/credit   {"rule", "key", "tokens"}
  POST /v1/grants           {"rule", "key", "tokens", "ttl"}
  POST /v1/reload
`

func servePage(w http.ResponseWriter, _ *http.Request) {
	web.WriteBody(w, http.StatusOK, "text/plain; charset=utf-8", []byte(index))
}
