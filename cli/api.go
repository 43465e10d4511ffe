package cli

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"iter"
	"net/http"
	"net/url"
	"strconv"
	"strings"

	"github.com/fermata/fermata/internal/wire"
	"github.com/fermata/fermata/remote"
)

// api calls a server: the routes under /fermata itself, and the rest through a client.
type api struct {
	client *remote.Client
	http   *http.Client
	base   string
	header http.Header
	close  func() error
}

func dial(base, key string) (*api, error) {
	transport := http.DefaultTransport
	if standard, ok := transport.(*http.Transport); ok {
		transport = standard.Clone()
	}
	return newAPI(base, key, transport)
}

func newAPI(base, key string, transport http.RoundTripper) (*api, error) {
	// A redirect would carry the key to another host.
	web := &http.Client{Transport: transport, CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}
	header := credentials(base, strings.TrimSpace(key))
	client, err := remote.NewClient(remote.Config{URL: base, Header: header, HTTPClient: web})
	return &api{client: client, http: web, base: base, header: header, close: func() error {
		web.CloseIdleConnections()
		return nil
	}}, err
}

// credentials offers a key in both headers that a server's Authenticate hook may read.
// A user in the URL, as for a proxy, keeps Authorization for itself.
func credentials(base, key string) http.Header {
	header := http.Header{}
	if key == "" {
		return header
	}
	header.Set(wire.HeaderAPIKey, key)
	if address, err := url.Parse(base); err == nil && address.User == nil {
		header.Set("Authorization", "Bearer "+key)
	}
	return header
}

// segment keeps an ID such as ".." or "a/b" to one segment of a path.
func segment(id string) string { return strings.ReplaceAll(url.PathEscape(id), ".", "%2E") }

func threadRoute(id, rest string) string { return "threads/" + segment(id) + rest }

// send returns the body of a reply that succeeded.
func (a *api) send(ctx context.Context, method, route string, query url.Values, body []byte) ([]byte, error) {
	return a.sendOnce(ctx, "", method, route, query, body)
}

// sendOnce is send with an idempotency key, unless that is empty.
func (a *api) sendOnce(ctx context.Context, key, method, route string, query url.Values, body []byte) ([]byte, error) {
	if strings.HasPrefix(route+"/", "threads//") {
		return nil, usagef("the thread's ID is empty")
	}
	request, err := http.NewRequestWithContext(ctx, method, a.base+"/fermata/"+route+"?"+query.Encode(), bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	request.Header = a.header.Clone()
	if key != "" {
		request.Header.Set(wire.HeaderIdempotencyKey, key)
	}
	reply, err := a.http.Do(request)
	if err != nil {
		return nil, err
	}
	defer reply.Body.Close()
	data, err := io.ReadAll(reply.Body)
	if err != nil {
		return nil, &url.Error{Op: method, URL: route, Err: err}
	}
	if reply.StatusCode/100 == 2 {
		return data, nil
	}
	refusal := &remote.Error{Status: reply.StatusCode}
	if json.Unmarshal(data, refusal) != nil || refusal.Message == "" {
		return nil, exitNoAccess.errorf("the reply was %q, and not from a Fermata server; check the URL", reply.Status)
	}
	return nil, refusal
}

func get[T any](ctx context.Context, a *api, route string, query url.Values) (value T, err error) {
	data, err := a.send(ctx, http.MethodGet, route, query, nil)
	if err == nil && json.Unmarshal(data, &value) != nil {
		err = exitNoAccess.errorf("the reply is not from a Fermata server; check the URL")
	}
	return value, err
}

// pageSize is the most that a server gives at once.
const pageSize = 1000

// pages iterates over a list. Turn returns a page's items, and reports whether it
// has changed the query to ask for more.
func pages[Page, T any](ctx context.Context, a *api, route string, query url.Values, turn func(Page) ([]T, bool)) iter.Seq2[T, error] {
	return func(yield func(T, error) bool) {
		if !query.Has("limit") {
			query.Set("limit", strconv.Itoa(pageSize))
		}
		for more := true; more; {
			page, err := get[Page](ctx, a, route, query)
			if err != nil {
				yield(*new(T), err)
				return
			}
			var items []T
			items, more = turn(page)
			for _, item := range items {
				if !yield(item, nil) {
					return
				}
			}
		}
	}
}

// advance moves a query's offset past a page, and reports whether any are left.
func advance(query url.Values, size, total int) bool {
	offset, _ := strconv.Atoi(query.Get("offset")) // zero at first
	query.Set("offset", strconv.Itoa(offset+size))
	return size > 0 && offset+size < total
}

func (a *api) entry(ctx context.Context, thread string) (wire.ThreadEntry, error) {
	return get[wire.ThreadEntry](ctx, a, threadRoute(thread, ""), nil)
}

// snapshot returns the thread at a checkpoint, or as it stands if that is empty.
func (a *api) snapshot(ctx context.Context, thread, checkpoint string) (wire.Snapshot, error) {
	return get[wire.Snapshot](ctx, a, threadRoute(thread, "/snapshot"), url.Values{"checkpoint": {checkpoint}})
}

func (a *api) checkpoints(ctx context.Context, thread string, query url.Values) iter.Seq2[wire.Moment, error] {
	return pages(ctx, a, threadRoute(thread, "/history"), query, func(page wire.HistoryPage) ([]wire.Moment, bool) {
		query.Set("before", strconv.FormatInt(page.Next, 10))
		return page.Checkpoints, page.Next != 0
	})
}

func (a *api) graphs(ctx context.Context) ([]wire.ServedGraph, error) {
	return get[[]wire.ServedGraph](ctx, a, "graphs", nil)
}

// findGraph returns the first graph that matches, or an error that names those there are.
func (a *api) findGraph(ctx context.Context, name string, matches ...func(wire.ServedGraph) bool) (wire.ServedGraph, error) {
	graphs, err := a.graphs(ctx)
	if err != nil {
		return wire.ServedGraph{}, err
	}
	for _, match := range matches {
		for _, graph := range graphs {
			if match(graph) {
				return graph, nil
			}
		}
	}
	ids := make([]string, len(graphs))
	for i, graph := range graphs {
		ids[i] = graph.GraphID
	}
	return wire.ServedGraph{}, noGraph(name, ids)
}

func noGraph(name string, ids []string) error {
	known := "there are none"
	if len(ids) > 0 {
		known = fmt.Sprint("there is only ", strings.Join(ids, ", "))
	}
	return exitNotFound.errorf("there is no graph %q here; %s", name, known)
}
