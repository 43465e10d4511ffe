package ui_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"

	"github.com/fermata/fermata/server/ui"
)

// A gateway that passes /agents/ on to a server can serve the page itself.
func ExampleHandler() {
	mux := http.NewServeMux()
	mux.Handle("GET /agents/inspector/", http.StripPrefix("/agents/inspector", ui.Handler()))

	reply := httptest.NewRecorder()
	mux.ServeHTTP(reply, httptest.NewRequest(http.MethodGet, "/agents/inspector/", nil))
	fmt.Println(reply.Code, reply.Header().Get("Content-Type"))
	// Output: 200 text/html; charset=utf-8
}
