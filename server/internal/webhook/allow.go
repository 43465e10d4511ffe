package webhook

import (
	"fmt"
	"net/url"
	"path"
	"strings"
)

// AllowList holds the URLs that webhooks may go to. An entry allows its own
// scheme, host and port, at its path or below.
type AllowList []*url.URL

// ParseAllowList checks and parses the entries of a list.
func ParseAllowList(entries []string) (AllowList, error) {
	list := make(AllowList, len(entries))
	for i, entry := range entries {
		u, ok := parse(strings.TrimSpace(entry))
		if !ok || u.RawQuery != "" {
			return nil, fmt.Errorf("webhook entry %q must be a plain URL such as https://hooks.example.com/fermata", entry)
		}
		list[i] = u
	}
	return list, nil
}

// Allows reports whether a webhook may go to the address.
func (l AllowList) Allows(address string) bool {
	u, ok := parse(address)
	if !ok {
		return false
	}
	for _, entry := range l {
		below := strings.HasPrefix(u.Path+"/", strings.TrimSuffix(entry.Path, "/")+"/")
		if below && u.Scheme == entry.Scheme && strings.EqualFold(u.Hostname(), entry.Hostname()) && port(u) == port(entry) {
			return true
		}
	}
	return false
}

// parse refuses what a receiver might read as another path than the one that was checked.
func parse(address string) (*url.URL, bool) {
	u, err := url.Parse(address)
	if err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Hostname() == "" || u.User != nil {
		return nil, false
	}
	if u.RawPath != "" || strings.ContainsAny(u.Path, `\;%`) {
		return nil, false
	}
	trimmed := strings.TrimSuffix(u.Path, "/")
	return u, trimmed == "" || path.Clean(trimmed) == trimmed
}

func port(u *url.URL) string {
	switch {
	case u.Port() != "":
		return u.Port()
	case u.Scheme == "https":
		return "443"
	default:
		return "80"
	}
}
