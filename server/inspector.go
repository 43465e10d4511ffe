package server

import (
	"net/http"

	"github.com/fermata/fermata/server/ui"
)

// mountInspector serves the page to anyone, as it holds no data and is where
// people sign in. It reads and steers through the API, behind all its guards.
func mountInspector(mux *http.ServeMux) {
	mux.Handle("GET /ui/", http.StripPrefix("/ui", ui.Handler()))
	// The location stays relative, since the server may be mounted under a prefix.
	lead := func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Location", "ui/")
		w.WriteHeader(http.StatusFound)
	}
	mux.HandleFunc("GET /ui", lead)
	mux.HandleFunc("GET /{$}", lead)
}
