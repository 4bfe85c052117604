package admin

import (
	"net/http"

	"github.com/sluice/sluice/internal/dashboard"
)

func servePage(w http.ResponseWriter, r *http.Request) { dashboard.ServePage(w, r) }

// addPageAssets adds what the page loads. Like the page, it holds no data and needs no token.
func (a *api) addPageAssets() {
	for _, path := range dashboard.AssetPaths() {
		a.endpoints[path] = endpoint{http.MethodGet, dashboard.ServeAsset}
	}
}
