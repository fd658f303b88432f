package manifest_test

import (
	"bytes"
	"encoding/json"
	"errors"
	"math"
	"strconv"
	"strings"
	"testing"

	"github.com/firn/firn/tier/internal/manifest"
	"github.com/firn/firn/tier/internal/segment"
)

func refused(t *testing.T, err error) bool {
	if err != nil && !isDamage(err) && !errors.Is(err, segment.ErrLaterFormat) {
		t.Fatalf("an error of no kind: %v", err)
	}
	return err != nil
}

// checkEntries demands that each offset up to end leads to the one entry that holds it.
func checkEntries(t *testing.T, entries manifest.Entries, end int64) {
	for i, e := range entries {
		if entries.Find(e.Base) != i || entries.Find(e.End-1) != i || i > 0 && e.Base != entries[i-1].End {
			t.Fatalf("entry %d is out of place in %+v", i, entries)
		}
	}
	if len(entries) > 0 && entries.Sum().End != end {
		t.Fatalf("%+v do not reach %d", entries, end)
	}
}

// The input is tried both as a body, which gets its checksum, and as a whole object.
func FuzzManifest(f *testing.F) {
	body, _ := json.Marshal(sample())
	f.Add(string(body))
	f.Add(goldenManifest)
	f.Fuzz(func(t *testing.T, text string) {
		for _, data := range [][]byte{sealed(text), []byte(text)} {
			m, err := manifest.Decode("key", data)
			if refused(t, err) {
				continue
			}
			checkEntries(t, m.Entries, m.End)
			if again, err := manifest.Decode("key", m.Encode()); err != nil || !bytes.Equal(again.Encode(), m.Encode()) {
				t.Fatalf("%+v comes back as %+v: %v", m, again, err)
			}
			e := m.Edit(1)
			if err := e.Trim(m.Start, func(manifest.Entry) (manifest.Entries, error) { return nil, errors.ErrUnsupported }); err == nil {
				if _, err := manifest.Decode("key", e.Next.Encode()); err != nil {
					t.Fatalf("the successor of %+v cannot be read: %v", m, err)
				}
			}
		}
	})
}

func FuzzPage(f *testing.F) {
	f.Add(`[{"name":"a","segments":1,"base":10,"end":20},{"name":"b","level":1,"segments":7,"base":20,"end":90}]`)
	f.Fuzz(func(t *testing.T, body string) {
		page := manifest.Entry{Level: 2, Base: 10, End: 90}
		entries, err := manifest.DecodePage("key", page, sealed(body))
		if refused(t, err) {
			return
		}
		checkEntries(t, entries, page.End)
		for _, e := range entries {
			if e.Level >= page.Level || entries[0].Base != page.Base { // A walk of the first would never end.
				t.Fatalf("%+v is taken for %+v", entries, page)
			}
		}
	})
}

// The sweep deletes only what ParseName takes for Firn's.
func FuzzObjectName(f *testing.F) {
	f.Add("manifest.3.9-0123456789abcdef.json")
	f.Add("page.00000000000000000064.3-0123456789abcdef.json")
	f.Add(manifest.SegmentName(math.MaxInt64, math.MaxInt32) + ".meta")
	f.Fuzz(func(t *testing.T, name string) {
		origin, ours := manifest.ParseName(name)
		if !ours {
			return
		}
		stem, rest, _ := strings.Cut(strings.TrimPrefix(strings.TrimPrefix(name, "manifest."), "page."), "-")
		first, second, _ := strings.Cut(stem, ".")
		want := [2]int64{origin.Base, int64(origin.Epoch)}
		if origin.Kind == manifest.KindManifest {
			want = [2]int64{int64(origin.Epoch), origin.Sequence}
		}
		for i, digits := range []string{first, second} {
			if n, err := strconv.ParseUint(digits, 10, 63); err != nil || int64(n) != want[i] || strings.Index(rest, ".") != len(manifest.Nonce()) {
				t.Fatalf("%q is taken for %+v", name, origin)
			}
		}
	})
}
