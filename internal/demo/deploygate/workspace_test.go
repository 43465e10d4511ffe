package deploygate

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"unicode/utf16"
)

func workspace(t *testing.T, files map[string]string) *Workspace {
	t.Helper()
	dir := t.TempDir()
	for name, content := range files {
		path := filepath.Join(dir, name)
		if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	w, err := Open(dir)
	if err != nil {
		t.Fatal(err)
	}
	return w
}

func content(t *testing.T, w *Workspace) string {
	t.Helper()
	data, err := os.ReadFile(w.manifest())
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

func utf16le(s string) string {
	data := []byte{0xFF, 0xFE}
	for _, unit := range utf16.Encode([]rune(s)) {
		data = append(data, byte(unit), byte(unit>>8))
	}
	return string(data)
}

// manifests have TAG where the version goes.
var manifests = map[string]string{
	"plain":            "image: shop/app:TAG\n",
	"BOM and CRLF":     "\uFEFFimage: shop/app:TAG\r\n\r\nname:   é  \r\n",
	"CR":               "a: 1\rimage: shop/app:TAG\rb: 2",
	"mixed line ends":  "a: 1\r\nb: 2\nImage: shop/app:TAG",
	"Windows-1252":     "# caf\xe9\nimage: shop/app:TAG\n",
	"comment alike":    "# image: shop/app:v1\nimage: 'shop/app:TAG' # was shop/app:v1\n",
	"flow":             `{né: "shop/app:v1", image: "shop/app:TAG"}`,
	"port":             "image: host:5000/app:TAG\n",
	"used twice":       "a:\n  - image: app:TAG\n---\nb:\n  image:\n    app:TAG\n",
	"anchor and alias": "a:\n  image: &i app:TAG\nb:\n  image: *i\n",
}

func TestApplyChangesOnlyTheTag(t *testing.T) {
	check := func(t *testing.T, before, want string) {
		t.Helper()
		w := workspace(t, map[string]string{manifestFile: before})
		diff, err := w.Diff(Change{Version: "v2.30"})
		if err != nil || !strings.Contains(diff, "app:v2.30") || strings.ContainsAny(diff, "\r\uFEFF") || content(t, w) != before {
			t.Fatalf("diff %q, %v", diff, err)
		}
		for range 2 {
			if err := w.Apply(Change{Version: "v2.30"}); err != nil || content(t, w) != want {
				t.Fatalf("got %q, %v; want %q", content(t, w), err, want)
			}
		}
	}
	for name, text := range manifests {
		t.Run(name, func(t *testing.T) {
			check(t, strings.ReplaceAll(text, "TAG", "v1"), strings.ReplaceAll(text, "TAG", "v2.30"))
		})
	}
	t.Run("UTF-16", func(t *testing.T) { check(t, utf16le("image: app:v1\r\n"), utf16le("image: app:v2.30\r\n")) })
	t.Run("no tag", func(t *testing.T) { check(t, "image: host:1/app\n", "image: host:1/app:v2.30\n") })
}

func TestApplyRefuses(t *testing.T) {
	for says, tt := range map[string]struct{ manifest, version string }{
		"not a valid image tag": {"image: app:v1", "v2\nevil: true"},
		"has app, proxy":        {"- image: proxy:1\n- image: app:1", "v2"},
		"has no line like":      {"name: app", "v2"},
		"Markdown fence":        {"```yaml\nimage: app:v1\n```", "v2"},
		"no-break spaces":       {"a:\u00A01\nimage: app:v1", "v2"},
		"not tabs":              {"a: 1\n\timage: app:v1", "v2"},
		"as NAME:TAG":           {"image: app@sha256:abc", "v2"},
		"save it as UTF-8":      {"\uFEFF# \xff\nimage: app:v1", "v2"},
		"limit of 1 MiB":        {strings.Repeat("#\n", maxFileSize), "v2"},
	} {
		w := workspace(t, map[string]string{manifestFile: tt.manifest})
		if err := w.Apply(Change{Version: tt.version}); err == nil || !strings.Contains(err.Error(), says) || content(t, w) != tt.manifest {
			t.Errorf("got %v, want %q and no change", err, says)
		}
	}
}

func FuzzEdit(f *testing.F) {
	for _, text := range manifests {
		f.Add(text)
	}
	f.Add("image: 'app:/v1'''")
	f.Fuzz(func(t *testing.T, text string) {
		after, err := edit(text, Change{Version: "v9"})
		if err != nil {
			return
		}
		images, err := findImages(after)
		if err != nil {
			t.Fatalf("%q became %q: %v", text, after, err)
		}
		for _, image := range images {
			if image.Version != "v9" {
				t.Errorf("%q became %q", text, after)
			}
		}
	})
}

func TestSearch(t *testing.T) {
	w := workspace(t, map[string]string{
		"runbooks/A.MD":      "\uFEFFSHIP on weekdays,\r\nnever on Fridays.\r\n \r\nWater the plants.\r\n",
		"runbooks/old/b.txt": utf16le("To ship, tag it.\r\n"),
		"runbooks/logo.png":  "ship",
	})
	got, err := w.Search("ship on a Friday")
	if err != nil || len(got) != 2 || got[0].Text != "SHIP on weekdays, never on Fridays." || got[1].File != "old/b.txt" {
		t.Errorf("got %+v, %v", got, err)
	}
	if _, err := os.Stat(w.manifest()); err == nil {
		t.Error("samples were added to a workspace that was not empty")
	}
}
