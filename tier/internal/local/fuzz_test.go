package local_test

import (
	"encoding/base64"
	"maps"
	"strings"
	"testing"

	"github.com/firn/firn/tier/internal/local"
	"github.com/firn/firn/tier/internal/segment"
)

// opensWhole gives a closed log another file. It must then open with all its batches, or
// be refused with them untouched.
func opensWhole(t *testing.T, name, content string) {
	f := threeSegments(t)
	must(t, f.Close())
	batches := func() map[string]string {
		files := f.files()
		maps.DeleteFunc(files, func(path, _ string) bool { return !strings.HasSuffix(path, segment.LogSuffix) })
		return files
	}
	before := batches()
	f.write(dir+"/"+name, string(local.Reseal(name, []byte(content))))
	err := f.tryOpen()
	if !maps.Equal(batches(), before) {
		t.Fatalf("the segments have changed, and the error is %v", err)
	}
	if err != nil {
		return
	}
	if b := f.Bounds(); b.Start != 0 || b.End != f.end() {
		t.Fatalf("it opens with %+v", b)
	}
	must(t, f.checkBatches(f.Log))
}

func FuzzCheckpoint(f *testing.F) {
	f.Add(`{"version":1,"synced":{"segment":10,"offset":10},"epochs":[{"epoch":0,"start":0},{"epoch":1,"start":4}],` +
		`"highWatermark":9,"aborts":{"5":1},"closing":[{"first":7,"marker":9}]}`)
	f.Add(`{"version":1,"synced":{"segment":10,"offset":12,"logBytes":146,"indexBytes":8,"timeIndexBytes":12}}`)
	f.Fuzz(func(t *testing.T, content string) { opensWhole(t, "checkpoint.json", content) })
}

func FuzzCompactionFile(f *testing.F) {
	f.Add(`{"version":1,"gaps":10,"purged":5,"clean":10,"tombstone":{"offset":7,"horizon":99}}`)
	f.Fuzz(func(t *testing.T, content string) { opensWhole(t, "compaction.json", content) })
}

func FuzzTopicID(f *testing.F) {
	f.Add("version: 0\ntopic_id: -_8DAAAAAAAAAAAAAAAAEA")
	f.Add("version: 1\n")
	f.Fuzz(func(t *testing.T, content string) {
		log := newFixture(t)
		log.write(dir+"/partition.metadata", content)
		id, err := local.TopicID(log.disk, dir)
		// The last character has bits to spare.
		text := base64.RawURLEncoding.EncodeToString(id[:])[:21]
		if err == nil && !strings.Contains(strings.NewReplacer("\r", "", "\n", "").Replace(content), text) {
			t.Fatalf("%q is taken to name %s", content, text)
		}
	})
}
