package backup

import (
	"bytes"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/firn/firn/broker/internal/meta"
	"github.com/firn/firn/tier/store"
)

func sampleDescription() Description {
	return Description{
		Version: FormatVersion, ClusterID: "first", Generation: 1, Revision: 7,
		Topics:     []Topic{{ID: meta.TopicID{1}, Name: "orders", Partitions: 2, Replicas: [][]int32{{1}, {2}}, Config: map[string]string{"retention.ms": "5"}}},
		Tombstones: []Tombstone{{ID: meta.TopicID{2}, Name: "gone", Revision: 5}},
		Quotas:     []Quota{{User: meta.QuotaName{Name: `,"crc32c":1}`}, Limits: meta.Quota{"producer_byte_rate": 1024}}},
	}
}

func encoded(t testing.TB, d Description) []byte {
	t.Helper()
	body, err := d.Encode()
	if err != nil {
		t.Fatal(err)
	}
	return body
}

func TestEveryFlippedBitInADescriptionIsFound(t *testing.T) {
	want := sampleDescription()
	body := encoded(t, want)
	unsealed := append(slices.Clone(body[:bytes.LastIndex(body, []byte(checksumField))]), '}')
	for _, sound := range [][]byte{body, unsealed} {
		if got, err := DecodeDescription(sound); err != nil || !reflect.DeepEqual(got, want) {
			t.Fatalf("%s is read as %+v, %v", sound, got, err)
		}
	}
	for bit := range 8 * len(body) {
		flipped := slices.Clone(body)
		flipped[bit/8] ^= 1 << (bit % 8)
		if _, err := DecodeDescription(flipped); err == nil {
			t.Fatalf("%s is accepted", flipped)
		}
	}
}

func TestADescriptionThatNoBrokerWouldWriteIsRefused(t *testing.T) {
	for words, change := range map[string]func(*Description){
		"may hold only":      func(d *Description) { d.Topics[0].Name = "../orders" },
		"replicas for 2":     func(d *Description) { d.Topics[0].Partitions = 1 << 40 },
		"no name and id":     func(d *Description) { d.Topics = append(d.Topics, d.Topics[0]) },
		"deleted topic":      func(d *Description) { d.Tombstones[0].ID = d.Topics[0].ID },
		"not a description ": func(d *Description) { d.Topics = nil },
	} {
		d := sampleDescription()
		change(&d)
		if _, err := DecodeDescription(encoded(t, d)); err == nil || !strings.Contains(err.Error(), words) {
			t.Errorf("got %v, want an error with %q", err, words)
		}
	}
}

func FuzzDecodeDescription(f *testing.F) {
	f.Add(encoded(f, sampleDescription()))
	f.Add([]byte(`{"version":1,"topics":[{"id":"AQAAAAAAAAAAAAAAAAAAAA","name":"a","partitions":1,"replicas":[[1]]}]}`))
	f.Fuzz(func(t *testing.T, body []byte) {
		d, err := DecodeDescription(body)
		if err != nil {
			return
		}
		for _, topic := range d.Topics {
			if len(topic.Logs()) > len(body) || !fs.ValidPath(topic.Name) || strings.Contains(topic.Name, "/") {
				t.Fatalf("%+v is accepted", topic)
			}
		}
		if _, err := DecodeDescription(encoded(t, d)); err != nil && !bytes.Contains(body, []byte("crc32c")) {
			t.Fatalf("it is refused once it has been written again: %v", err)
		}
	})
}

func TestOpenChoosesAClusterOrSaysWhichThereAre(t *testing.T) {
	root := filepath.Join(t.TempDir(), "bucket")
	bucket, err := store.Open(store.Config{URL: "file://" + root})
	if err != nil {
		t.Fatal(err)
	}
	put := func(key string, data []byte) {
		path := filepath.Join(root, key)
		if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, data, 0o600)); err != nil {
			t.Fatal(err)
		}
	}
	refused := func(id, words string) error {
		t.Helper()
		_, err := Open(t.Context(), bucket, id)
		if err == nil || !strings.Contains(err.Error(), words) {
			t.Fatalf("opening %q gives %v, want an error with %q", id, err, words)
		}
		return err
	}
	opened := func(id string, generation int32, revision int64) {
		t.Helper()
		if c, err := Open(t.Context(), bucket, id); err != nil || c.Generation() != generation || c.Description.Revision != revision {
			t.Fatalf("opening %q gives %+v, %v", id, c, err)
		}
	}

	_ = refused("", "holds no cluster")
	if _, err := os.Stat(root); !errors.Is(err, fs.ErrNotExist) {
		t.Fatalf("reading has made the directory: %v", err)
	}
	put("photos/1.jpg", nil)
	put("first/generation/1", nil)
	opened("", 1, 0)
	put("first/cluster/1.7-a.json", encoded(t, sampleDescription()))
	put("first/generation/2", nil)
	opened("", 2, 7)

	put("second/generation/0", nil)
	_ = refused("", "first and second. Choose one with --cluster")
	opened("second", 0, 0)
	for _, id := range []string{"third", "../first", "first/", "."} {
		if err := refused(id, "only first and second"); !errors.Is(err, ErrNoCluster) {
			t.Errorf("opening %q gives %v", id, err)
		}
	}

	// Neither a copy under another name nor a damaged one is passed over for the one before.
	for _, body := range [][]byte{encoded(t, sampleDescription()), []byte(`{"version":1,"topics":[`)} {
		put("first/cluster/1.8-a.json", body)
		if _, ok := errors.AsType[*DamageError](refused("first", "1.8-a.json is damaged")); !ok {
			t.Errorf("%s is not refused as damaged", body)
		}
	}
	put("first/cluster/1.8-a.json", []byte(`{"version":99}`))
	_ = refused("first", "format version 99")
}
