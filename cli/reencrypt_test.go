package cli_test

import (
	"encoding/base64"
	"strings"
	"testing"
)

func TestReencryptTakesAStoreFromPlainToOneKeyAndThenAnother(t *testing.T) {
	key := func(id string) string {
		return id + ":" + base64.StdEncoding.EncodeToString([]byte(strings.Repeat(id, 32)))
	}
	sh := onSQLite(t)
	sh.run(3, "run", "gate", "-t", "t", "version=v9")
	sh.run(2, "reencrypt").prints("FERMATA_KEYS")

	t.Setenv("FERMATA_KEYS", key("a"))
	sh.run(0, "state", "t").prints("v9")
	t.Setenv("FERMATA_KEYS", key("b")) // a key that has only read is not needed again
	sh.run(0, "reencrypt").prints("journals", "All is encrypted with key b")

	for _, wrong := range []string{"", key("c"), "b" + key("c")[1:]} {
		t.Setenv("FERMATA_KEYS", wrong)
		sh.run(1, "state", "t").prints("missing or wrong encryption key", `"b"`)
	}
	t.Setenv("FERMATA_KEYS", key("c")+","+key("b"))
	sh.run(0, "reencrypt", "--json").prints(`"retired":\["b"\]`)
	t.Setenv("FERMATA_KEYS", key("c"))
	sh.run(0, "resume", "t", "yes")
	sh.run(0, "state", "t").prints("shipped v9")
}
