package router

import (
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/sluice/sluice/internal/config"
	"github.com/sluice/sluice/internal/route"
)

func TestAnEncodedSlashEscapesNoRoute(t *testing.T) {
	rt := &Router{}
	for _, text := range []string{"/books/{id}", "/books/{id}/export", "/shelves/{id}/export", "/shelves/{id}", "/"} {
		pattern, err := route.ParsePattern(text)
		if err != nil {
			t.Fatal(err)
		}
		rt.Routes = append(rt.Routes, &Route{Route: &config.Route{Name: text, Patterns: []route.Pattern{pattern}}})
	}
	for path, want := range map[string]string{
		"/books/1%2Fexport":   errTwoRoutes.Error(),
		"/books/1%5Cexport":   errTwoRoutes.Error(),
		"/shelves/1%2Fexport": errTwoRoutes.Error(),
		"/books/a%2Fb":        "/books/{id}",
		"/books%2F1":          "/books/{id}",
		"/books/a%2Fb/export": "/books/{id}/export",
		"/a%2Fb":              "/",
	} {
		r := httptest.NewRequestWithContext(t.Context(), http.MethodGet, path, nil)
		_, _, err := rt.Match(r)
		got := r.Pattern
		if err != nil {
			got = err.Error()
		}
		if got != want {
			t.Errorf("%s: got %q, want %q", path, got, want)
		}
	}
}
