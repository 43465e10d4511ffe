package langgraph

import (
	"cmp"
	"encoding/json"
	"errors"
	"slices"
	"strings"

	"github.com/fermata/fermata/internal/wire"
	"github.com/fermata/fermata/recall"
	"github.com/fermata/fermata/server/internal/core"
	"github.com/fermata/fermata/server/internal/web"
	"github.com/fermata/fermata/store"
)

type itemMemory = recall.Memory[json.RawMessage]

func (api *API) itemRoutes() []web.Route {
	return []web.Route{
		web.JSONRoute("PUT /store/items", "Put an item in long-term memory", withMemory(api, core.VerbRemember, putItem)),
		web.JSONRoute("GET /store/items", "Get an item, or null", withMemory(api, core.VerbRecall, getItem)).WithQuery("namespace", "key"),
		web.JSONRoute("DELETE /store/items", "Delete an item", withMemory(api, core.VerbRemember, deleteItem)),
		web.JSONRoute("POST /store/items/search", "Search items", withMemory(api, core.VerbRecall, searchItems)),
		web.JSONRoute("POST /store/namespaces", "List namespaces", withMemory(api, core.VerbRecall, listNamespaces)),
	}
}

func withMemory[In, Out any](s *API, verb core.Verb, serve func(*web.Call, *itemMemory, In) (Out, error)) func(*web.Call, In) (Out, error) {
	items, ok := store.As[store.Items](s.Store)
	return func(c *web.Call, in In) (out Out, err error) {
		if !ok {
			return out, core.Unsupported("this server's store has no long-term memory")
		}
		if err := c.Permit(verb, store.Thread{}); err != nil {
			return out, err
		}
		return serve(c, recall.New[json.RawMessage](items, s.Config.Memory), in)
	}
}

var errRefreshTTL = core.Unsupported("refresh_ttl is not supported; put the item again to keep it longer")

func putItem(c *web.Call, memory *itemMemory, in wire.ItemPut) (web.None, error) {
	if len(in.Namespace) == 0 || slices.ContainsFunc(in.Namespace, func(label string) bool { return strings.Contains(label, ".") }) {
		return web.None{}, core.Invalid("namespace needs at least one label, and none may hold a dot")
	}
	if wire.IsNull(in.Value) {
		return web.None{}, core.Invalid("value is missing")
	}
	ttl, err := core.Minutes(in.TTL)
	if err != nil {
		return web.None{}, err
	}
	options := recall.PutOptions{TTL: ttl, NoIndex: string(in.Index) == "false"}
	if !wire.IsNull(in.Index) && !options.NoIndex && json.Unmarshal(in.Index, &options.Index) != nil {
		return web.None{}, core.Invalid("index must be false or a list of fields")
	}
	for i, field := range options.Index {
		options.Index[i] = strings.ReplaceAll(field, "[*]", "") // a path goes through arrays by itself
	}
	return web.None{}, memory.PutWith(c.Ctx, c.Caller.Namespace(in.Namespace...), in.Key, in.Value, options)
}

func getItem(c *web.Call, memory *itemMemory, _ web.None) (*wire.Item, error) {
	if refresh, err := c.Flag("refresh_ttl"); refresh || err != nil {
		return nil, cmp.Or(err, errRefreshTTL)
	}
	item, err := memory.Get(c.Ctx, c.Caller.Namespace(strings.Split(c.Query("namespace"), ".")...), c.Query("key"))
	if errors.Is(err, recall.ErrNotFound) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	return new(showItem(c, item)), nil
}

func deleteItem(c *web.Call, memory *itemMemory, in wire.ItemKey) (web.None, error) {
	return web.None{}, memory.Delete(c.Ctx, c.Caller.Namespace(in.Namespace...), in.Key)
}

func searchItems(c *web.Call, memory *itemMemory, in wire.ItemSearch) (found wire.Items, err error) {
	if in.RefreshTTL {
		return found, errRefreshTTL
	}
	query := recall.Query{Prefix: c.Caller.Namespace(in.Prefix...), Filter: recall.Filter{}, Text: in.Query, Offset: in.Offset}
	if query.Limit, err = web.CheckPage(in.Limit, in.Offset); err != nil {
		return found, err
	}
	for field, want := range in.Filter {
		query.Filter[field] = want
	}
	items, err := memory.Search(c.Ctx, query)
	if errors.Is(err, recall.ErrNoEmbedder) {
		return found, core.Unsupported("this server cannot search by meaning: its Config.Memory has no Embedder")
	}
	for _, item := range items {
		shown := showItem(c, item)
		if in.Query != "" {
			shown.Score = &item.Score
		}
		found.Items = append(found.Items, shown)
	}
	return found, err
}

func listNamespaces(c *web.Call, memory *itemMemory, in wire.NamespaceSearch) (found wire.Namespaces, err error) {
	query := recall.NamespaceQuery{Prefix: c.Caller.Namespace(in.Prefix...), Suffix: in.Suffix, MaxDepth: in.MaxDepth, Offset: in.Offset}
	if query.Limit, err = web.CheckPage(cmp.Or(in.Limit, store.DefaultLimit), in.Offset); err != nil {
		return found, err
	}
	root := len(c.Caller.Namespace())
	if in.MaxDepth > 0 {
		query.MaxDepth = min(in.MaxDepth, store.MaxNamespaceBytes) + root
	}
	namespaces, err := memory.Namespaces(c.Ctx, query)
	for _, namespace := range namespaces {
		found.Namespaces = append(found.Namespaces, namespace[root:])
	}
	return found, err
}

func showItem(c *web.Call, item recall.Item[json.RawMessage]) wire.Item {
	return wire.Item{
		ItemKey: wire.ItemKey{Namespace: item.Namespace[len(c.Caller.Namespace()):], Key: item.Key},
		Value:   item.Value, CreatedAt: item.Created.UTC(), UpdatedAt: item.Updated.UTC(),
	}
}
