package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/netip"
	"net/url"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"github.com/fermata/fermata/internal/storeurl"
	"github.com/fermata/fermata/store"
)

const (
	flagStore  = "store"
	flagServer = "server"
	flagAPIKey = "api-key"
	flagCreate = "create"
	flagJSON   = "json"
	flagBy     = "by"
)

// access is what a command needs of its target.
type access struct {
	// graphs means that it runs them, and creates that it may start a new store.
	graphs, creates bool
	// records means that it changes what a server keeps beside the threads. It must not run graphs.
	records bool
}

var (
	reads  = access{}
	steers = access{graphs: true}
)

// target is where a command works: one of a store and a server.
type target struct {
	store  string
	create bool
	// readOnly opens the store as it is, with no migration.
	readOnly bool
	// implied means that nobody typed the store: it is the program's own.
	implied bool

	server, apiKey string
	// by is who the command acts as in a store. A server knows its callers by their keys.
	by string
}

func addStoreFlags(cmd *cobra.Command, creates bool) {
	cmd.Flags().String(flagStore, "", "the store's `URL`: sqlite:PATH, postgres://... or memory ($"+envName(flagStore)+")")
	if creates {
		cmd.Flags().Bool(flagCreate, false, "make the store if it does not exist")
	}
}

func addTargetFlags(cmd *cobra.Command, need access) {
	addStoreFlags(cmd, need.creates)
	cmd.Flags().String(flagServer, "", "the server's `URL`, in place of a store ($"+envName(flagServer)+")")
	cmd.Flags().String(flagAPIKey, "", "the server's API `key` ($"+envName(flagAPIKey)+" keeps it out of your history)")
	if need.graphs {
		cmd.Flags().String(flagBy, "", "with a store, record it as done by this `name` ($"+envName(flagBy)+"; default: your login name)")
	}
	cmd.Flags().Bool(flagJSON, false, "print JSON, one value on each line")
}

// targetOf takes the flags before the environment, and that before the program's default.
func (p program) targetOf(cmd *cobra.Command, need access) (t target, err error) {
	storeFlag, serverFlag := cmd.Flag(flagStore), cmd.Flag(flagServer)
	t.store, t.server = env(flagStore), env(flagServer)
	given := storeFlag.Changed || serverFlag.Changed
	if given {
		t.store, t.server = storeFlag.Value.String(), serverFlag.Value.String()
	}
	if t.implied = !given && t.store == "" && t.server == ""; t.implied {
		t.store = p.Store
	}
	t.create, _ = cmd.Flags().GetBool(flagCreate) // false where there is no such flag
	t.create = need.creates && (t.create || t.implied)
	firstKey, _, _ := strings.Cut(env(flagAPIKey), ",") // serve takes several
	t.apiKey = cmp.Or(cmd.Flag(flagAPIKey).Value.String(), firstKey)

	named, _ := cmd.Flags().GetString(flagBy) // empty where there is no such flag
	t.by = cmp.Or(named, env(flagBy), os.Getenv("USER"), os.Getenv("USERNAME"))
	switch {
	case named != "" && t.server != "":
		return t, usagef("a server records who the key belongs to, so --by goes only with --store")
	case t.store != "" && t.server != "":
		return t, usagef("both a store and a server are named; choose one with --store or --server")
	case t.server != "":
		t.server, err = serverURL(t.server)
		return t, err
	case need.graphs && !p.hasGraphs():
		return t, usagef("%s needs the graph's code, so give it --server URL, or build your own program with package cli", cmd.Name())
	case t.store == "":
		return t, usagef("say where the threads are, with --store URL or --server URL")
	default:
		return t, nil
	}
}

// serverURL also takes the inspector's address, and a loopback one with no scheme.
func serverURL(text string) (string, error) {
	text = strings.TrimSpace(text)
	bare := !strings.Contains(text, "://")
	if bare {
		text = "http://" + text
	}
	address, err := url.Parse(text)
	if err != nil || address.Host == "" || address.Scheme != "http" && address.Scheme != "https" || bare && !isLoopback(address.Hostname()) {
		return "", usagef("the server's URL must look like http://localhost:2024 or https://example.com/api")
	}
	address.RawQuery, address.Fragment = "", ""
	return strings.TrimSuffix(strings.TrimRight(address.String(), "/"), strings.TrimRight(inspectorPath, "/")), nil
}

func isLoopback(host string) bool {
	ip, err := netip.ParseAddr(host)
	return strings.EqualFold(host, "localhost") || err == nil && ip.IsLoopback()
}

// openStore also takes the bare path of a SQLite file.
func openStore(ctx context.Context, t target, creatable bool) (storeurl.Store, error) {
	address := strings.TrimSpace(t.store)
	if rest := address[len(filepath.VolumeName(address)):]; !strings.ContainsAny(rest, ":=@") && strings.ContainsAny(rest, `./\`) {
		address = "sqlite:" + address
	}
	opened, err := storeurl.Open(ctx, address, storeurl.Config{MustExist: !t.create, ReadOnly: t.readOnly})
	switch missing := errors.Is(err, store.ErrNotFound); {
	case missing && creatable && !t.create:
		return nil, fmt.Errorf("%w; check the address, or add --%s to make a new store", err, flagCreate)
	case missing && t.implied:
		return nil, fmt.Errorf("%w; nothing has been run here yet", err)
	case errors.Is(err, store.ErrInvalid):
		return nil, usageError{err}
	default:
		return opened, err
	}
}
