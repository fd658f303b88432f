package manifest_test

import (
	"errors"
	"fmt"
	"hash/crc32"
	"math"
	"reflect"
	"strings"
	"testing"

	"github.com/firn/firn/tier/internal/epoch"
	"github.com/firn/firn/tier/internal/manifest"
	"github.com/firn/firn/tier/internal/segment"
)

const goldenManifest = `{"version":1,"crc32c":92727365,"body":{"name":"m2","sequence":2,"previous":"m1","added":["p"],` +
	`"start":3,"end":90,"epochs":[{"epoch":4,"start":1}],"entries":[` +
	`{"name":"s","segments":1,"base":1,"end":10,"bytes":500,"newest":-1,"written":77,"aborts":true},` +
	`{"name":"p","level":1,"segments":8,"base":10,"end":90,"bytes":900,"newest":66}],"producers":"AQI="}}`

func sample() *manifest.Manifest {
	return &manifest.Manifest{
		Name: "m2", Sequence: 2, Previous: "m1", Added: []string{"p"}, Start: 3, End: 90,
		Epochs: epoch.History{{Epoch: 4, Start: 1}}, Frontier: manifest.Frontier{Producers: []byte{1, 2}},
		Entries: manifest.Entries{
			{Name: "s", Segments: 1, Base: 1, End: 10, Bytes: 500, Newest: -1, Written: 77, Aborts: true},
			{Name: "p", Level: 1, Segments: 8, Base: 10, End: 90, Bytes: 900, Newest: 66},
		},
	}
}

func isDamage(err error) bool {
	damage, ok := errors.AsType[*segment.CorruptError](err)
	return ok && damage.Name == "key"
}

func sealed(body string) []byte {
	return fmt.Appendf(nil, `{"version":1,"crc32c":%d,"body":%s}`, crc32.Checksum([]byte(body), segment.Castagnoli), body)
}

func TestManifestFormat(t *testing.T) {
	if got := string(sample().Encode()); got != goldenManifest {
		t.Errorf("got  %s\nwant %s", got, goldenManifest)
	}
	if got, err := manifest.Decode("key", []byte(goldenManifest)); err != nil || !reflect.DeepEqual(got, sample()) {
		t.Errorf("decoded %+v, error %v", got, err)
	}
}

func TestPageFormat(t *testing.T) {
	e := new(manifest.Manifest).Edit(1)
	var entries []string
	for i := int64(0); len(e.Pages) == 0; i++ {
		e.Append(manifest.Entry{Name: "s", Base: i, End: i + 1})
		entries = append(entries, fmt.Sprintf(`{"name":"s","segments":1,"base":%d,"end":%d,"bytes":0,"newest":0}`, i, i+1))
	}
	if got, want := e.Pages[0].Data, sealed("["+strings.Join(entries[64:128], ",")+"]"); string(got) != string(want) {
		t.Fatalf("got  %s\nwant %s", got, want)
	}
}

func TestNoFlippedBitChangesAManifest(t *testing.T) {
	for bit := range 8 * len(goldenManifest) {
		data := []byte(goldenManifest)
		data[bit/8] ^= 1 << (bit % 8)
		if got, err := manifest.Decode("key", data); err == nil && !reflect.DeepEqual(got, sample()) {
			t.Fatalf("%s was accepted", data)
		}
		if _, err := manifest.Decode("key", []byte(goldenManifest[:bit/8])); !isDamage(err) {
			t.Fatalf("the first %d bytes give %v", bit/8, err)
		}
	}
}

func TestALaterVersionAsksForAnUpgrade(t *testing.T) {
	_, err := manifest.Decode("key", []byte(`{"version":3,"body":{}}`))
	if err == nil || isDamage(err) || !strings.Contains(err.Error(), "upgrade") {
		t.Fatalf("got %v", err)
	}
}

func TestEntriesWithASoundChecksumAreStillChecked(t *testing.T) {
	for name, spoil := range map[string]func(*manifest.Manifest){
		"a gap":         func(m *manifest.Manifest) { m.Entries[1].Base++ },
		"an empty one":  func(m *manifest.Manifest) { m.Entries[0].Base = 10 },
		"a page first":  func(m *manifest.Manifest) { m.Entries = m.Entries[1:] },
		"a further end": func(m *manifest.Manifest) { m.End++ },
	} {
		m := sample()
		spoil(m)
		if _, err := manifest.Decode("key", m.Encode()); !isDamage(err) {
			t.Errorf("%s: got %v", name, err)
		}
	}
	for _, body := range []string{`[]`, `[{"base":10,"end":89}]`, `[{"base":10,"end":20},{"base":21,"end":90}]`, `[{"level":1,"base":10,"end":90}]`} {
		if _, err := manifest.DecodePage("key", sample().Entries[1], sealed(body)); !isDamage(err) {
			t.Errorf("the page %s: got %v", body, err)
		}
	}
}

func TestNamesTellTheirOrigin(t *testing.T) {
	const last = math.MaxInt32
	e := (&manifest.Manifest{Sequence: 41}).Edit(last)
	s := manifest.Entry{Name: manifest.SegmentName(math.MaxInt64, last)}
	for i := int64(0); len(e.Pages) == 0; i++ {
		e.Append(manifest.Entry{Base: i, End: i + 1})
	}
	for name, want := range map[string]manifest.Origin{
		e.Next.Name:     {Kind: manifest.KindManifest, Epoch: last, Sequence: 42},
		e.Pages[0].Name: {Kind: manifest.KindPage, Epoch: last, Base: 64},
		s.Log():         {Kind: manifest.KindSegment, Epoch: last, Base: math.MaxInt64},
		s.Meta():        {Kind: manifest.KindSegment, Epoch: last, Base: math.MaxInt64},

		"manifest.3.9-0123456789abcdef.json":                {Kind: manifest.KindManifest, Epoch: 3, Sequence: 9},
		"page.00000000000000000064.3-0123456789abcdef.json": {Kind: manifest.KindPage, Epoch: 3, Base: 64},
		"00000000000000000064.3-0123456789abcdef.log":       {Kind: manifest.KindSegment, Epoch: 3, Base: 64},
		"00000000000000000064.3-0123456789abcdef.meta":      {Kind: manifest.KindSegment, Epoch: 3, Base: 64},
	} {
		if got, ok := manifest.ParseName(name); !ok || got != want {
			t.Errorf("%s: got %+v, %v; want %+v", name, got, ok, want)
		}
	}
	for _, name := range []string{
		"", "notes.txt", "00000000000000000064.log", s.Name, s.Log() + ".bak", s.Log() + "\n", "old/" + s.Log(),
		"manifest.2147483648.9-0123456789abcdef.json", "manifest.3.9223372036854775808-0123456789abcdef.json",
	} {
		if _, ok := manifest.ParseName(name); ok {
			t.Errorf("%q is taken for one of Firn's", name)
		}
	}
	if again := manifest.SegmentName(math.MaxInt64, last); again == s.Name {
		t.Errorf("%s is used twice", again)
	}
}
