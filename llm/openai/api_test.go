package openai

import (
	"slices"
	"testing"
)

func TestOpenAIItselfIsAskedForResponses(t *testing.T) {
	for model, want := range map[string]API{"gpt-5.5": Responses, "gpt-4o": Responses, "gpt-4o-audio-preview": ChatCompletions} {
		if got := (Config{Model: model}).apis(homeURL); !slices.Equal(got, []API{want}) {
			t.Errorf("%s is asked through %q", model, got)
		}
	}
}
