package recall_test

import (
	"context"
	"fmt"
	"hash/crc32"
	"log"
	"strings"

	"github.com/fermata/fermata/recall"
	"github.com/fermata/fermata/store/memory"
)

type Note struct {
	Text  string `json:"text"`
	Stars int    `json:"stars"`
}

func Example() {
	ctx, store := context.Background(), memory.New()

	notes := recall.New[Note](store, recall.Config{})
	ada := recall.Namespace{"users", "ada"}
	if err := notes.Put(ctx, ada, "drink", Note{Text: "takes tea with lemon", Stars: 5}); err != nil {
		log.Fatal(err)
	}
	best, err := notes.Search(ctx, recall.Query{
		Prefix: ada,
		Filter: recall.Filter{"stars": recall.Filter{"$gte": 4}},
	})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(best[0].Key, "-", best[0].Value.Text)
	// Output: drink - takes tea with lemon
}

// countWords stands in for a model. It knows only which words a text has.
func countWords(_ context.Context, text string) ([]float32, error) {
	vector := make([]float32, 256)
	for word := range strings.FieldsSeq(text) {
		vector[crc32.ChecksumIEEE([]byte(word))%256]++
	}
	return vector, nil
}

func ExampleEmbedder() {
	ctx, store, ada := context.Background(), memory.New(), recall.Namespace{"users", "ada"}
	embedder := recall.EmbedderFunc(countWords)

	notes := recall.New[Note](store, recall.Config{Embedder: embedder, Index: []string{"text"}})
	for key, text := range map[string]string{"drink": "takes tea with lemon", "travel": "prefers the train"} {
		if err := notes.Put(ctx, ada, key, Note{Text: text}); err != nil {
			log.Fatal(err)
		}
	}
	nearest, err := notes.Search(ctx, recall.Query{Prefix: ada, Text: "coffee or tea", Limit: 1})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(nearest[0].Value.Text)
	// Output: takes tea with lemon
}
