package tier

import (
	"bytes"
	"errors"
	"slices"
	"testing"

	"github.com/firn/firn/tier/internal/memfs"
	"github.com/firn/firn/tier/internal/segment"
	"github.com/firn/firn/tier/vfs"
)

// A log dir is refused, or names its owner in a way that survives being written again.
func FuzzIdentity(f *testing.F) {
	f.Add([]byte(`{"version":1,"cluster_id":"c","generation":2,"node_id":1,"directory_id":"a","seen":{"topics":3,"latest":4}}`), []byte("17"), "orders-0")
	f.Fuzz(func(t *testing.T, identity, clean []byte, entry string) {
		disk := memfs.New()
		if err := errors.Join(disk.MkdirAll("/d"), vfs.Replace(disk, "/d/"+identityFile, identity), vfs.Replace(disk, "/d/"+cleanFile, clean)); err != nil {
			t.Fatal(err)
		}
		_ = disk.MkdirAll("/d/" + entry) // Not every string is a name.
		before := disk.Mutations()
		d, err := openDir(disk, "/d")
		equal(t, "writes besides making the directory", disk.Mutations(), before+1)
		if err != nil {
			return
		}
		if s := d.stamp; s.Version != dirVersion || s.ClusterID == "" || s.DirectoryID == "" || len(d.found) > 0 {
			t.Fatalf("it is taken for %+v, with the logs %v", s, d.found)
		}
		if err := d.stamp.write(disk, "/"); err != nil {
			t.Fatal(err)
		}
		again, _ := readStamp(disk, "/")
		equal(t, "the stamp", again, d.stamp)
	})
}

// Of what a leader sends, a follower takes only whole batches, in order and of no later epoch.
func FuzzReplicated(f *testing.F) {
	f.Add([]byte(slices.Concat(placed(0, 1), placed(2, 2), placed(4, 3))), int64(0))
	f.Add([]byte(slices.Concat(placed(0, 1), placed(6, 1), placed(8, 1)[:70])), int64(7))
	f.Fuzz(func(t *testing.T, sent []byte, gaps int64) {
		const limit = 2
		taken, _ := sound(sent, limit, gaps)
		equal(t, "it takes a prefix", bytes.HasPrefix(sent, taken), true)
		var last []byte
		var end int64
		var epoch int32
		for b := range segment.Batches(taken) {
			misplaced := last != nil && (b.BaseOffset() < end || b.BaseOffset() > end && b.BaseOffset() >= gaps || b.LeaderEpoch() < epoch)
			if b.Verify() != nil || b.LeaderEpoch() > limit || misplaced {
				t.Fatalf("%x is taken after %x", b, last)
			}
			last, end, epoch = b, b.NextOffset(), b.LeaderEpoch()
		}
	})
}
