package shelf

import (
	"encoding/json"
	"net/http"
	"strings"
)

type book struct {
	ISBN   string `json:"isbn"`
	Title  string `json:"title"`
	Author string `json:"author"`
}

var books = []book{
	{"9780141439518", "Pride and Prejudice", "Jane Austen"},
	{"9780142437247", "Moby-Dick", "Herman Melville"},
	{"9780141439471", "Frankenstein", "Mary Shelley"},
}

func listBooks(w http.ResponseWriter, _ *http.Request) { reply(w, http.StatusOK, books) }

func searchBooks(w http.ResponseWriter, r *http.Request) {
	query, found := strings.ToLower(r.FormValue("q")), []book{}
	for _, b := range books {
		if strings.Contains(strings.ToLower(b.Title+" "+b.Author), query) {
			found = append(found, b)
		}
	}
	reply(w, http.StatusOK, found)
}

func logIn(w http.ResponseWriter, r *http.Request) {
	if r.PostFormValue("password") != "open-sesame" {
		reply(w, http.StatusUnauthorized, map[string]string{"error": "wrong password"})
		return
	}
	reply(w, http.StatusOK, map[string]bool{"logged_in": true})
}

func reply(w http.ResponseWriter, status int, body any) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(body) // a client that has gone needs no answer
}
