package command

import (
	"strings"
	"testing"
)

func TestPasswordIsNotPrinted(t *testing.T) {
	for _, url := range []string{"postgres://u:secret@h/db", "postgres://h/db?password=secret"} {
		if got := (options{store: url}).command(); strings.Contains(got, "secret") {
			t.Errorf("got %s", got)
		}
	}
}
