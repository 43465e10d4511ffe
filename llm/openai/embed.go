package openai

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"slices"

	sdk "github.com/openai/openai-go/v3"
	"github.com/openai/openai-go/v3/option"
)

// embedBatch is the most texts in one request. OpenAI takes more, but some
// compatible servers do not.
const embedBatch = 100

// Embedder turns texts into vectors, for search by meaning.
type Embedder struct {
	model      string
	embeddings sdk.EmbeddingService
}

// NewEmbedder returns an embedder for the model that config describes.
func NewEmbedder(config Config) *Embedder {
	return &Embedder{model: config.Model, embeddings: sdk.NewEmbeddingService(config.options()...)}
}

// Embed returns one vector for each text, in their order.
func (e *Embedder) Embed(ctx context.Context, texts []string) ([][]float32, error) {
	if e.model == "" {
		return nil, errNoModel
	}
	vectors := make([][]float32, 0, len(texts))
	for batch := range slices.Chunk(texts, embedBatch) {
		more, err := e.embed(ctx, batch)
		if err != nil {
			return nil, err
		}
		vectors = append(vectors, more...)
	}
	return vectors, nil
}

func (e *Embedder) embed(ctx context.Context, texts []string) ([][]float32, error) {
	var raw *http.Response
	res, err := e.embeddings.New(ctx, sdk.EmbeddingNewParams{
		Model:          e.model,
		Input:          sdk.EmbeddingNewParamsInputUnion{OfArrayOfStrings: texts},
		EncodingFormat: sdk.EmbeddingNewParamsEncodingFormatFloat,
	}, option.WithResponseInto(&raw))
	if err != nil {
		return nil, failure(ctx, raw, err)
	}
	if len(res.Data) != len(texts) {
		return nil, fmt.Errorf("openai: got %d embeddings for %d texts", len(res.Data), len(texts))
	}
	// A stable sort, because some servers leave every index at zero.
	slices.SortStableFunc(res.Data, func(a, b sdk.Embedding) int { return cmp.Compare(a.Index, b.Index) })
	vectors := make([][]float32, len(texts))
	for i, item := range res.Data {
		vectors[i] = make([]float32, len(item.Embedding))
		for j, x := range item.Embedding {
			vectors[i][j] = float32(x)
		}
	}
	return vectors, nil
}
