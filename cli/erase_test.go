package cli_test

import "testing"

func TestEraseDeletesOneCallersThreads(t *testing.T) {
	everywhere(t, func(t *testing.T, sh shell) {
		sh.run(0, "run", "chat", "-t", "hers", "hello", "--metadata", "fermata:owner=ann/..")
		sh.run(0, "run", "chat", "-t", "his", "hello", "--metadata", "fermata:owner=bob")
		sh.run(2, "erase", "ann/..").prints(`add --yes`)
		sh.run(2, "erase", "", "--yes").prints(`ID is empty`)
		sh.run(0, "erase", "ann/..", "--yes").prints(`Erased 1 thread, 0 assistants`)
		equal(t, "threads", sh.ids(), "his")
		sh.run(0, "erase", "ann/..", "--yes", "--json").prints(`"threads":0`)
	})
}
