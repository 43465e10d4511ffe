package server

import (
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"

	"github.com/rs/cors"

	"github.com/fermata/fermata/internal/wire"
	"github.com/fermata/fermata/server/internal/web"
)

var errExposed = wire.Errorf(wire.CodeForbidden,
	"a server with no authentication serves only on loopback; set an API key, or opt out with Insecure")

func (s *Server) open() bool { return !s.config.authenticates() && !s.config.Insecure }

func (s *Server) mayServeOn(addr net.Addr) bool {
	tcp, ok := addr.(*net.TCPAddr)
	return !s.open() || !ok || tcp.IP.IsLoopback()
}

// guard keeps the network, and web pages, from driving a server that is not meant for them.
func (s *Server) guard(r *http.Request, origins *cors.Cors) error {
	local, _ := r.Context().Value(http.LocalAddrContextKey).(net.Addr)
	switch {
	case !s.mayServeOn(local):
		return errExposed
	case !s.answersTo(r.Host):
		return wire.Errorf(wire.CodeForbidden, "this server does not answer to the host %q; add it to Hosts", r.Host)
	case crossOrigin(r) && (origins == nil || !origins.OriginAllowed(r)):
		return wire.Errorf(wire.CodeForbidden, "pages from %q may not call this server; add the origin to Origins", r.Header.Get("Origin"))
	}
	return nil
}

// answersTo defeats DNS rebinding, in which a page's own name comes to mean this machine.
func (s *Server) answersTo(hostport string) bool {
	if !s.open() && len(s.config.Hosts) == 0 {
		return true
	}
	host := hostname(hostport)
	if _, err := netip.ParseAddr(host); err == nil || host == "localhost" {
		return true
	}
	return slices.ContainsFunc(s.config.Hosts, func(allowed string) bool { return hostname(allowed) == host })
}

func hostname(hostport string) string {
	host := (&url.URL{Host: strings.TrimSpace(hostport)}).Hostname()
	return strings.ToLower(strings.TrimSuffix(host, "."))
}

// crossOrigin reports whether a page from elsewhere made the request. A person
// who follows a link does not count.
func crossOrigin(r *http.Request) bool {
	switch r.Header.Get("Sec-Fetch-Site") {
	case "same-origin", "none":
		return false
	case "":
		origin := r.Header.Get("Origin")
		_, host, _ := strings.Cut(origin, "://")
		return origin != "" && !strings.EqualFold(host, r.Host)
	default:
		return r.Method != http.MethodGet || r.Header.Get("Sec-Fetch-Dest") != "document"
	}
}

func normalOrigin(origin string) string { return strings.TrimSuffix(strings.TrimSpace(origin), "/") }

// newCORS returns nil when no other origin is allowed.
func newCORS(origins []string) *cors.Cors {
	if len(origins) == 0 {
		return nil
	}
	allowed := make([]string, len(origins))
	for i, origin := range origins {
		allowed[i] = normalOrigin(origin)
	}
	return cors.New(cors.Options{
		AllowedOrigins:   allowed,
		AllowedMethods:   web.Methods,
		AllowedHeaders:   []string{"*"},
		ExposedHeaders:   []string{"Content-Location", "Location", wire.HeaderTotal, wire.HeaderNext},
		AllowCredentials: !slices.Contains(allowed, "*"),
		MaxAge:           600,
	})
}
