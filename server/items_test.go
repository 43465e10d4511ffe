package server_test

import (
	"context"
	"strings"
	"testing"

	"github.com/fermata/fermata/internal/wire"
	"github.com/fermata/fermata/recall"
	"github.com/fermata/fermata/server"
)

func TestLongTermMemory(t *testing.T) {
	byTea := recall.EmbedderFunc(func(_ context.Context, text string) ([]float32, error) {
		return []float32{1, float32(strings.Count(text, "tea"))}, nil
	})
	onEachStore(t, server.Config{Authenticate: byHeader, Memory: recall.Config{Embedder: byTea}}, func(_ *testing.T, a api) {
		a = a.with("User", "ada")
		a.do("PUT /store/items", `{'namespace':['likes','drink'],'key':'a','value':{'text':'tea','n':9007199254740993},'ttl':60}`)
		a.do("PUT /store/items", `{'namespace':['likes','food'],'key':'b','value':{'text':'toast','n':1},'index':['text']}`)
		a.do("PUT /store/items", `{'namespace':['other'],'key':'c','value':{'text':'tea'},'index':false}`)
		a.try("PUT /store/items", `{'namespace':['a.b'],'key':'c','value':{}}`).refused(422, wire.CodeInvalid)

		a.do("GET /store/items?namespace=likes.drink&key=a", "").has("namespace", `['likes','drink']`).has("value.n", `9007199254740993`)
		a.do("POST /store/items/search", `{'namespace_prefix':['likes'],'filter':{'n':{'$gt':9007199254740992}}}`).has("items.*.key", `['a']`)
		a.do("POST /store/items/search", `{'query':'tea'}`).has("items.*.key", `['a','b']`)
		a.do("POST /store/namespaces", `{'max_depth':1}`).has("namespaces", `[['likes'],['other']]`)

		a.do("DELETE /store/items", `{'namespace':['likes','drink'],'key':'a'}`)
		a.do("GET /store/items?namespace=likes.drink&key=a", "").has("", `null`)
	})
	inMemory(t, server.Config{}).try("POST /store/items/search", `{'query':'tea'}`).refused(422, wire.CodeUnsupported)
}
