package store

import (
	"io"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
)

func FuzzContentRange(f *testing.F) {
	f.Add("bytes 5-9/10")
	f.Add("bytes 0-0/*")
	f.Fuzz(func(t *testing.T, header string) {
		e, err := placeBody(io.NopCloser(nil), header, 0)
		if first, _, _ := strings.Cut(header, "/"); err == nil && header != "" && (e.start < 0 || !strings.Contains(first, strconv.FormatInt(e.start, 10)+"-")) {
			t.Fatalf("%q is taken to begin at %d", header, e.start)
		}
	})
}

func FuzzUnfinishedName(f *testing.F) {
	f.Add(tempName(Upload{Key: "a/b.log", ID: "ID"}))
	f.Fuzz(func(t *testing.T, name string) {
		if upload, ok := parseTempName(name); ok && tempName(upload) != name {
			t.Fatalf("%q is taken for %+v", name, upload)
		}
	})
}

// No URL that is accepted leads out of its bucket or directory.
func FuzzURL(f *testing.F) {
	f.Add("minio://bucket/a/b/")
	f.Add("file:///a%20b//c/../d")
	f.Fuzz(func(t *testing.T, raw string) {
		switch loc, err := parseURL(raw); {
		case err != nil:
		case loc.scheme == "file" && filepath.IsAbs(loc.bucket) && loc.prefix == "":
		case loc.bucket == "" || strings.Contains(loc.bucket, "/") || !filepath.IsLocal(loc.prefix+"key") || filepath.Clean(loc.prefix+"key") != loc.prefix+"key":
			t.Fatalf("%q is taken for %+v", raw, loc)
		}
	})
}
