package openai

import (
	"context"
	"fmt"
	"net/http"

	sdk "github.com/openai/openai-go/v3"
	"github.com/openai/openai-go/v3/option"
)

// Embedder turns text into a vector, for search by meaning. It is a recall.Embedder.
type Embedder struct {
	model      string
	embeddings sdk.EmbeddingService
}

// NewEmbedder returns an embedder for the model that config describes.
func NewEmbedder(config Config) *Embedder {
	return &Embedder{model: config.Model, embeddings: sdk.NewEmbeddingService(config.options()...)}
}

// Embed returns the vector of a text.
func (e *Embedder) Embed(ctx context.Context, text string) ([]float32, error) {
	if e.model == "" {
		return nil, errNoModel
	}
	var raw *http.Response
	res, err := e.embeddings.New(ctx, sdk.EmbeddingNewParams{
		Model:          e.model,
		Input:          sdk.EmbeddingNewParamsInputUnion{OfArrayOfStrings: []string{text}},
		EncodingFormat: sdk.EmbeddingNewParamsEncodingFormatFloat,
	}, option.WithResponseInto(&raw))
	if err != nil {
		return nil, failure(ctx, raw, err)
	}
	if len(res.Data) != 1 {
		return nil, fmt.Errorf("openai: got %d embeddings for one text", len(res.Data))
	}
	vector := make([]float32, len(res.Data[0].Embedding))
	for i, x := range res.Data[0].Embedding {
		vector[i] = float32(x)
	}
	return vector, nil
}
