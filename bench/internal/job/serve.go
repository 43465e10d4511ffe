package job

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"time"
)

// ServeRuns puts a peer behind the route that the load calls, until ctx ends. Run takes
// one durable step from a count.
func ServeRuns(ctx context.Context, port string, run func(ctx context.Context, count int) (int, error)) error {
	type counter struct {
		Count int `json:"count"`
	}
	server := &http.Server{Addr: "127.0.0.1:" + port, ReadHeaderTimeout: time.Minute}
	server.Handler = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var request struct{ Input counter }
		var reply counter
		err := json.NewDecoder(r.Body).Decode(&request)
		if err == nil {
			reply.Count, err = run(r.Context(), request.Input.Count)
		}
		if err == nil {
			err = json.NewEncoder(w).Encode(reply)
		}
		if err != nil {
			http.Error(w, err.Error(), http.StatusInternalServerError)
		}
	})
	defer context.AfterFunc(ctx, func() { _ = server.Close() })()
	if err := server.ListenAndServe(); !errors.Is(err, http.ErrServerClosed) {
		return err
	}
	return nil
}
