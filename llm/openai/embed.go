package openai

import (
	"context"
	"fmt"

	sdk "github.com/openai/openai-go/v3"
	"github.com/openai/openai-go/v3/option"

	"github.com/fermata/fermata/llm/internal/adapt"
)

// Embedder turns text into a vector, for search by meaning. It is a recall.Embedder.
type Embedder struct {
	model      string
	embeddings sdk.EmbeddingService
}

// NewEmbedder returns an embedder for the model that config describes.
func NewEmbedder(config Config) *Embedder {
	return &Embedder{model: config.Model, embeddings: sdk.NewEmbeddingService(config.options(config.Extra)...)}
}

// Embed returns the vector of a text.
func (e *Embedder) Embed(ctx context.Context, text string) ([]float32, error) {
	if e.model == "" {
		return nil, errNoModel
	}
	call := adapt.Call{Provider: provider}
	res, err := e.embeddings.New(ctx, sdk.EmbeddingNewParams{
		Model:          e.model,
		Input:          sdk.EmbeddingNewParamsInputUnion{OfArrayOfStrings: []string{text}},
		EncodingFormat: sdk.EmbeddingNewParamsEncodingFormatFloat,
	}, option.WithMiddleware(call.Watch))
	if err != nil {
		return nil, call.Failure(ctx, err, nil)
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
