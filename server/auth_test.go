package server_test

import (
	"errors"
	"net/http"

	"github.com/fermata/fermata/server"
)

// byHeader believes the header User.
func byHeader(r *http.Request) (server.Caller, error) {
	if user := r.Header.Get("User"); user != "" {
		return server.Caller{ID: user, Admin: user == "root"}, nil
	}
	return server.Caller{}, errors.New("no user")
}
