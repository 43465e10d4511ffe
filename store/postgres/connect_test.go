package postgres

import "testing"

func TestSpillsPassword(t *testing.T) {
	for url, want := range map[string]bool{
		"postgres://ada:open%2Fsesame@db/app":        false,
		"postgres://db:5432/app?user=ada@example":    false,
		"postgres://ada:sesame@db/app?options=a@b":   false,
		"host=db user=ada password=open/sesame@here": false,
		"postgres://ada:123/sesame@db/app":           true,
		"postgres://ada:123?sesame@db/app":           true,
		"postgres://ada:open#sesame@db/app":          true,
		"postgres://ada:open@sesame@db/app":          true,
	} {
		if got := spillsPassword(url); got != want {
			t.Errorf("spillsPassword(%q) = %v", url, got)
		}
	}
}
