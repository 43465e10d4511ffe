package server

import (
	"cmp"
	"encoding/json"
	"errors"
	"slices"
	"strings"

	"github.com/fermata/fermata/internal/wire"
	"github.com/fermata/fermata/recall"
	"github.com/fermata/fermata/store"
)

type itemMemory = recall.Memory[json.RawMessage]

func (s *Server) itemRoutes() []route {
	return []route{
		jsonRoute("PUT /store/items", "Put an item in long-term memory", withMemory(s, putItem)),
		jsonRoute("GET /store/items", "Get an item, or null", withMemory(s, getItem)).withQuery("namespace", "key"),
		jsonRoute("DELETE /store/items", "Delete an item", withMemory(s, deleteItem)),
		jsonRoute("POST /store/items/search", "Search items", withMemory(s, searchItems)),
		jsonRoute("POST /store/namespaces", "List namespaces", withMemory(s, listNamespaces)),
	}
}

func withMemory[In, Out any](s *Server, serve func(*call, *itemMemory, In) (Out, error)) func(*call, In) (Out, error) {
	items, ok := s.store.(store.Items)
	return func(c *call, in In) (out Out, err error) {
		if !ok {
			return out, unsupported("this server's store has no long-term memory")
		}
		return serve(c, recall.New[json.RawMessage](items, s.config.Memory), in)
	}
}

var errRefreshTTL = unsupported("refresh_ttl is not supported; put the item again to keep it longer")

func putItem(c *call, memory *itemMemory, in wire.ItemPut) (none, error) {
	if len(in.Namespace) == 0 || slices.ContainsFunc(in.Namespace, func(label string) bool { return strings.Contains(label, ".") }) {
		return none{}, invalid("namespace needs at least one label, and none may hold a dot")
	}
	if wire.IsNull(in.Value) {
		return none{}, invalid("value is missing")
	}
	ttl, err := minutes(in.TTL)
	if err != nil {
		return none{}, err
	}
	options := recall.PutOptions{TTL: ttl, NoIndex: string(in.Index) == "false"}
	if !wire.IsNull(in.Index) && !options.NoIndex && json.Unmarshal(in.Index, &options.Index) != nil {
		return none{}, invalid("index must be false or a list of fields")
	}
	for i, field := range options.Index {
		options.Index[i] = strings.ReplaceAll(field, "[*]", "") // a path goes through arrays by itself
	}
	return none{}, memory.PutWith(c.ctx, c.caller.Namespace(in.Namespace...), in.Key, in.Value, options)
}

func getItem(c *call, memory *itemMemory, _ none) (*wire.Item, error) {
	if refresh, err := c.flag("refresh_ttl"); refresh || err != nil {
		return nil, cmp.Or(err, errRefreshTTL)
	}
	item, err := memory.Get(c.ctx, c.caller.Namespace(strings.Split(c.query("namespace"), ".")...), c.query("key"))
	if errors.Is(err, recall.ErrNotFound) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	return new(c.item(item)), nil
}

func deleteItem(c *call, memory *itemMemory, in wire.ItemKey) (none, error) {
	return none{}, memory.Delete(c.ctx, c.caller.Namespace(in.Namespace...), in.Key)
}

func searchItems(c *call, memory *itemMemory, in wire.ItemSearch) (found wire.Items, err error) {
	if in.RefreshTTL {
		return found, errRefreshTTL
	}
	query := recall.Query{Prefix: c.caller.Namespace(in.Prefix...), Filter: recall.Filter{}, Text: in.Query, Offset: in.Offset}
	if query.Limit, err = checkPage(in.Limit, in.Offset); err != nil {
		return found, err
	}
	for field, want := range in.Filter {
		query.Filter[field] = want
	}
	items, err := memory.Search(c.ctx, query)
	if errors.Is(err, recall.ErrNoEmbedder) {
		return found, unsupported("this server cannot search by meaning: its Config.Memory has no Embedder")
	}
	for _, item := range items {
		shown := c.item(item)
		if in.Query != "" {
			shown.Score = &item.Score
		}
		found.Items = append(found.Items, shown)
	}
	return found, err
}

func listNamespaces(c *call, memory *itemMemory, in wire.NamespaceSearch) (found wire.Namespaces, err error) {
	query := recall.NamespaceQuery{Prefix: c.caller.Namespace(in.Prefix...), Suffix: in.Suffix, MaxDepth: in.MaxDepth, Offset: in.Offset}
	if query.Limit, err = checkPage(cmp.Or(in.Limit, store.DefaultLimit), in.Offset); err != nil {
		return found, err
	}
	root := len(c.caller.Namespace())
	if in.MaxDepth > 0 {
		query.MaxDepth = min(in.MaxDepth, store.MaxNamespaceBytes) + root
	}
	namespaces, err := memory.Namespaces(c.ctx, query)
	for _, namespace := range namespaces {
		found.Namespaces = append(found.Namespaces, namespace[root:])
	}
	return found, err
}

func (c *call) item(item recall.Item[json.RawMessage]) wire.Item {
	return wire.Item{
		ItemKey: wire.ItemKey{Namespace: item.Namespace[len(c.caller.Namespace()):], Key: item.Key},
		Value:   item.Value, CreatedAt: item.Created.UTC(), UpdatedAt: item.Updated.UTC(),
	}
}
