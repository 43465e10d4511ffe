package storeurl_test

import (
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/fermata/fermata/internal/storeurl"
	"github.com/fermata/fermata/internal/test/testenv/stores"
	"github.com/fermata/fermata/store"
	"github.com/fermata/fermata/store/postgres"
)

func TestSQLitePaths(t *testing.T) {
	dir := t.TempDir()
	t.Chdir(dir)
	t.Setenv("HOME", filepath.Join(dir, "home"))
	for address, file := range map[string]string{
		"sqlite:A.db": "A.db", "SQLite:b?c.db": "b?c.db", "sqlite://" + dir + "/d.db": "d.db", "sqlite:~/e.db": "home/e.db",
	} {
		stores.Fixture{URL: address}.Open(t)
		if _, err := os.Stat(file); err != nil {
			t.Errorf("%q: %v", address, err)
		}
	}
}

func TestMemory(t *testing.T) {
	if got := fmt.Sprintf("%T", stores.Fixture{URL: " Memory\r\n"}.Open(t)); got != "*memory.Store" {
		t.Errorf("got a %s", got)
	}
}

func TestPostgresSchema(t *testing.T) {
	address := stores.Postgres(t).URL
	_, rest, _ := strings.Cut(address, ":")
	_, want, _ := strings.Cut(address, "schema=")
	s := stores.Fixture{URL: "PostgreSQL:" + rest + "&application_name=a@b"}.Open(t).(*postgres.Store)
	if name := s.Pool().Config().ConnConfig.RuntimeParams["application_name"]; s.Schema() != want || name != "a@b" {
		t.Errorf("got schema %q and application %q", s.Schema(), name)
	}
}

func TestMustExist(t *testing.T) {
	stores.EachDurable(t, func(t *testing.T, f stores.Fixture) {
		config := storeurl.Config{MustExist: true}
		if s, err := storeurl.Open(t.Context(), f.URL, config); s != nil || !errors.Is(err, store.ErrNotFound) {
			t.Fatalf("got %v, %v, want ErrNotFound", s, err)
		}
		f.Open(t)
		s, err := storeurl.Open(t.Context(), f.URL, config)
		if err != nil {
			t.Fatal(err)
		}
		s.Close()
	})
}

func TestErrorsHoldNoPassword(t *testing.T) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			conn.Close()
		}
	}()
	// However one of these is misread, the only host in it is the listener.
	for _, address := range []string{
		"postgres://ada:sesame@HOST/db",
		"postgres://HOST/db?password=sesame",
		"postgres://HOST/db?password=sesame&sslmode=never",
		"postgres://ada:sesame%zz@HOST/db",
		"postgres://HOST/sesame@HOST/db",
		"postgres://ada:sesame@HOST/db?schema=%zz",
		"postgres:ada:sesame@HOST/db",
		"mysql://ada:sesame@HOST/db",
		"sesame",
		"",
	} {
		_, err := storeurl.Open(t.Context(), strings.ReplaceAll(address, "HOST", listener.Addr().String()), storeurl.Config{})
		if err == nil || strings.Contains(err.Error(), "sesame") {
			t.Errorf("%q: got %v", address, err)
		}
	}
}
