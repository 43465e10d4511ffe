package core

import (
	"bytes"
	"encoding/json"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/fermata/fermata/internal/wire"
	"github.com/fermata/fermata/internal/wire/chat"
	"github.com/fermata/fermata/llm"
)

func FuzzASpliceSurvivesTheLog(f *testing.F) {
	f.Add(`["å"]`, `["ä"]`)
	f.Add(`"€x"`, `"¬x"`)
	f.Add(`[1,1]`, `[1,1,1]`)
	f.Fuzz(func(t *testing.T, old, value string) {
		if !utf8.ValidString(value) {
			return
		}
		var logged splice
		if err := json.Unmarshal(wire.Raw(spliceOf([]byte(old), []byte(value))), &logged); err != nil {
			t.Fatal(err)
		}
		if got, ok := logged.apply([]byte(old)); !ok || string(got) != value {
			t.Errorf("from %q, %+v gives %q, not %q", old, logged, got, value)
		}
	})
}

func TestAConversationIsShownAlikeWhateverWasShownBefore(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	var (
		c        conversation
		messages = []llm.Message{}
	)
	for i := range 500 {
		m := llm.Message{ID: strconv.Itoa(i), Role: llm.RoleUser, Text: strings.Repeat(`"},{å`, random.IntN(80))}
		switch at := random.IntN(len(messages) + 1); {
		case random.IntN(3) > 0 || at == len(messages):
			messages = append(messages, m)
		case i%3 == 0:
			messages = messages[:at]
		case i%3 == 1:
			messages[at] = m
		default:
			messages = slices.Delete(messages, at, at+1)
		}
		stored := wire.Raw(messages)
		if got, want := c.show(stored), chat.EncodeHistory(stored); !bytes.Equal(got, want) {
			t.Fatalf("after %d changes: got %s, want %s", i, got, want)
		}
	}
}
