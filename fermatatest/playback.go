package fermatatest

import (
	"os"
	"testing"

	"github.com/fermata/fermata"
	"github.com/fermata/fermata/store/memory"
)

// Playback fails the test if the graph, as it is now, would not do again what the threads
// in a file did. [fermata.Export] writes such a file. No effect runs: see [fermata.Thread.Playback].
func Playback[S any](t testing.TB, graph *fermata.Graph[S], file string) {
	t.Helper()
	export, err := os.Open(file)
	if err != nil {
		t.Fatal(err)
	}
	defer export.Close()
	recorded := memory.New()
	threads, err := fermata.Import(t.Context(), recorded, export)
	if err != nil || len(threads) == 0 {
		t.Fatalf("%s: read %d threads: %v", file, len(threads), err)
	}
	for _, id := range threads {
		played, err := graph.Thread(recorded, id).Playback(t.Context(), fermata.PlaybackOptions{})
		if err != nil {
			t.Errorf("%s: %v", file, err)
		} else if played.Difference != nil {
			t.Errorf("%s: thread %q: %v", file, id, played.Difference)
		}
	}
}
