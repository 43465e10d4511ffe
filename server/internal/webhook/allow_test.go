package webhook

import "testing"

func TestAllowList(t *testing.T) {
	list, err := ParseAllowList([]string{"https://hooks.example.com/fermata", " http://127.0.0.1:9000/ "})
	if err != nil {
		t.Fatal(err)
	}
	for address, want := range map[string]bool{
		"https://hooks.example.com/fermata":              true,
		"https://HOOKS.example.com:443/fermata/a?k=1":    true,
		"http://127.0.0.1:9000":                          true,
		"http://127.0.0.1:9000/any/":                     true,
		"http://127.0.0.1:9001/":                         false,
		"http://hooks.example.com/fermata":               false,
		"https://hooks.example.com/fermata-other":        false,
		"https://hooks.example.com/fermata/../admin":     false,
		"https://hooks.example.com/fermata/%2e%2e/x":     false,
		"https://hooks.example.com/fermata/..;/admin":    false,
		"https://hooks.example.com.example.net/fermata":  false,
		"https://hooks.example.com@example.net/fermata":  false,
		"https://someone:pass@hooks.example.com/fermata": false,
		"/fermata": false,
	} {
		if got := list.Allows(address); got != want {
			t.Errorf("Allows(%q) = %v, want %v", address, got, want)
		}
	}
	for _, entry := range []string{"", "hooks.example.com", "ftp://example.com", "https://example.com/?k=1"} {
		if _, err := ParseAllowList([]string{entry}); err == nil {
			t.Errorf("the entry %q was accepted", entry)
		}
	}
}
