// Package testenv gives tests the real programs they need, and skips them
// plainly where one is not installed.
package testenv

import (
	"crypto/rand"
	"os"
	"strings"
	"testing"
)

// Missing skips the test for want of something. Under FERMATA_TEST_REQUIRE=1 it
// fails the test instead, so that CI cannot pass by skipping.
func Missing(t testing.TB, what string) {
	t.Helper()
	if os.Getenv("FERMATA_TEST_REQUIRE") == "1" {
		t.Fatalf("%s is missing, and FERMATA_TEST_REQUIRE=1", what)
	}
	t.Skipf("needs %s", what)
}

func uniqueName() string {
	return "test_" + strings.ToLower(rand.Text()[:16])
}
