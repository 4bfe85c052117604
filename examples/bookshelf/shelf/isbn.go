package shelf

import (
	"errors"
	"io"
	"math"
	"net/http"
	"net/url"
	"strconv"

	"github.com/sluice/sluice/httplimit"
)

// isbnLookup asks the ISBN provider about a book.
type isbnLookup struct {
	client      *http.Client
	providerURL string
}

func (l isbnLookup) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	response, err := l.ask(r)
	if spent, ok := errors.AsType[*httplimit.QuotaError](err); ok {
		// It is not this caller's limit, so the answer is 503 and not 429.
		w.Header().Set("Retry-After", strconv.Itoa(int(math.Ceil(spent.Wait.Seconds()))))
		w.Header().Set("X-Limited-By", "bookshelf")
		reply(w, http.StatusServiceUnavailable, map[string]string{"error": "no quota with the ISBN provider just now"})
		return
	} else if err != nil {
		reply(w, http.StatusBadGateway, map[string]string{"error": "the ISBN provider did not answer"})
		return
	}
	defer response.Body.Close()
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(response.StatusCode)
	_, _ = io.Copy(w, response.Body) // a client that has gone needs no answer
}

func (l isbnLookup) ask(r *http.Request) (*http.Response, error) {
	request, err := http.NewRequestWithContext(r.Context(), http.MethodGet, l.providerURL+"?isbn="+url.QueryEscape(r.PathValue("isbn")), nil)
	if err != nil {
		return nil, err
	}
	return l.client.Do(request)
}

// ISBNProvider plays the third party, so that the example needs no network.
func ISBNProvider(w http.ResponseWriter, r *http.Request) {
	for _, b := range books {
		if b.ISBN == r.FormValue("isbn") {
			reply(w, http.StatusOK, b)
			return
		}
	}
	reply(w, http.StatusNotFound, map[string]string{"error": "no such ISBN"})
}
