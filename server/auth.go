package server

import (
	"crypto/sha256"
	"crypto/subtle"
	"net/http"
	"strings"

	"github.com/fermata/fermata/internal/wire"
	"github.com/fermata/fermata/recall"
	"github.com/fermata/fermata/server/internal/core"
	"github.com/fermata/fermata/store"
)

// Caller is who sent a request. It is stored with the runs and crons that it
// starts, so it should hold no secret.
type Caller struct {
	// ID owns the threads, runs, assistants, crons and memory that the caller
	// makes. No other caller can reach them, unless it is an Admin.
	ID string `json:"id,omitempty"`
	// Admin reaches everything. So do the holders of an API key, and anyone who
	// can call a server that does not authenticate.
	Admin bool `json:"admin,omitempty"`
	// Claims is whatever else nodes should know, such as a plan.
	Claims map[string]string `json:"claims,omitempty"`
	// Roles name the audiences that the caller is in. It sees their questions in its
	// inbox and may answer them, whoever owns the thread, but reads nothing else of it.
	Roles []string `json:"roles,omitempty"`
}

// Namespace returns where in long-term memory the caller's own namespace with
// these labels is. A node uses it to reach what the caller sees through /store.
// An Admin sees all of memory, so its labels stand as they are.
func (c Caller) Namespace(labels ...string) recall.Namespace {
	return core.Caller(c).Namespace(labels...)
}

func (c Config) authenticates() bool { return len(c.APIKeys) > 0 || c.Authenticate != nil }

var errUnauthorized = wire.Errorf(wire.CodeUnauthorized, "the request has no valid credentials; send an API key in X-Api-Key")

func (s *Server) authenticate(r *http.Request) (Caller, error) {
	if !s.config.authenticates() || s.hasAPIKey(r) {
		return Caller{Admin: true}, nil
	}
	if s.config.Authenticate == nil {
		return Caller{}, errUnauthorized
	}
	caller, err := s.config.Authenticate(r)
	if err != nil {
		s.config.Logger.DebugContext(r.Context(), "request was not authenticated", "error", err)
		return Caller{}, errUnauthorized
	}
	if (caller.ID != "" || !caller.Admin) && store.ValidateID(caller.ID) != nil {
		s.config.Logger.ErrorContext(r.Context(), "Authenticate must return an Admin, or an ID of 1 to 255 bytes of text")
		return Caller{}, errUnauthorized
	}
	return caller, nil
}

func (s *Server) hasAPIKey(r *http.Request) bool {
	offers := []string{r.Header.Get(wire.HeaderAPIKey)}
	if scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " "); strings.EqualFold(scheme, "Bearer") {
		offers = append(offers, token)
	}
	matches := 0
	for _, offer := range offers {
		offered := sha256.Sum256([]byte(strings.TrimSpace(offer)))
		for _, key := range s.config.APIKeys {
			known := sha256.Sum256([]byte(strings.TrimSpace(key)))
			matches += subtle.ConstantTimeCompare(offered[:], known[:])
		}
	}
	return matches > 0
}
