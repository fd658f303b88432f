package cluster

import (
	"bytes"
	"encoding/json"
	"fmt"
	"path"
	"slices"
	"strconv"
	"strings"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/firn/firn/integration/internal/harness"
)

// shelf is what the bucket holds of one partition, read as the formats are
// documented and not by the broker's code.
type shelf struct {
	dir      string
	held     []string      // the names of all its objects
	listed   []string      // of the committed manifest and of all that it leads to
	segments []shelvedItem // in the manifest's order
}

// shelvedItem is an entry of a manifest or a page.
type shelvedItem struct {
	Name      string
	Level     int
	Base, End int64
}

// shelves reads a topic's partitions from the bucket, by their pointers in etcd.
// It fails if a manifest is replaced and deleted meanwhile.
func (r *tieredRig) shelves(topic string) (map[int32]*shelf, error) {
	r.t.Helper()
	shelves, folder := map[int32]*shelf{}, ""
	for _, key := range r.Bucket.TopicKeys(topic) {
		dir, partition := path.Dir(key), numberEnding(path.Dir(key))
		if shelves[partition] == nil {
			shelves[partition], folder = &shelf{dir: dir}, path.Base(path.Dir(dir))
		}
		shelves[partition].held = append(shelves[partition].held, path.Base(key))
	}
	prefix := path.Join(r.Settings["etcd.prefix"], "partitions", strings.TrimPrefix(folder, topic+"-"), "pointer") + "/"
	etcd := r.Etcd.Client(r.t)
	defer etcd.Close()
	pointers, err := etcd.Get(harness.Context(r.t), prefix, clientv3.WithPrefix())
	if err != nil {
		return nil, err
	}
	for _, kv := range pointers.Kvs {
		var pointer struct{ Manifest string }
		var manifest struct {
			Body struct{ Entries []shelvedItem }
		}
		harness.Check(r.t, json.Unmarshal(kv.Value, &pointer))
		s := shelves[numberEnding(string(kv.Key))]
		if s == nil {
			return nil, fmt.Errorf("the bucket has nothing for %s", kv.Key)
		}
		if err := readListing(r, s, pointer.Manifest, &manifest); err != nil {
			return nil, err
		}
		if err := r.unfold(s, manifest.Body.Entries); err != nil {
			return nil, err
		}
	}
	return shelves, nil
}

// numberEnding returns the partition that is the last part of a key, or 0.
func numberEnding(key string) int32 {
	number, _ := strconv.ParseInt(path.Base(key), 10, 32)
	return int32(number)
}

func (r *tieredRig) unfold(s *shelf, items []shelvedItem) error {
	for _, item := range items {
		var page struct{ Body []shelvedItem }
		if item.Level == 0 {
			s.segments, s.listed = append(s.segments, item), append(s.listed, item.Name+".log", item.Name+".meta")
		} else if err := readListing(r, s, item.Name, &page); err != nil {
			return err
		}
		if err := r.unfold(s, page.Body); err != nil {
			return err
		}
	}
	return nil
}

func readListing[Listing any](r *tieredRig, s *shelf, name string, into *Listing) error {
	key := path.Join(s.dir, name)
	if r.listings[key] == nil {
		data, err := r.Bucket.TryGet(key)
		if err != nil {
			return fmt.Errorf("get %s: %w", key, err)
		}
		r.listings[key] = data
	}
	s.listed = append(s.listed, name)
	return json.Unmarshal(r.listings[key], into)
}

// awaitShelves waits until check accepts each of a topic's partitions.
func (r *tieredRig) awaitShelves(topic, what string, check func(*shelf) error) (shelves map[int32]*shelf) {
	r.t.Helper()
	harness.Eventually(r.t, what, func() (err error) {
		if shelves, err = r.shelves(topic); err != nil {
			return err
		}
		for _, s := range shelves {
			if err := check(s); err != nil {
				return fmt.Errorf("%s: %w", s.dir, err)
			}
		}
		return nil
	})
	return shelves
}

// awaitSwept waits until the bucket holds just what a topic's manifests list.
func (r *tieredRig) awaitSwept(topic string) map[int32]*shelf {
	r.t.Helper()
	return r.awaitShelves(topic, "the bucket holds just what is listed", func(s *shelf) error {
		if slices.Sort(s.listed); !slices.Equal(s.held, s.listed) {
			return fmt.Errorf("it holds %q, and lists %q", s.held, s.listed)
		}
		return nil
	})
}

// expectBucketAgrees checks that each partition's committed segments run from
// offset 0 with no gap or overlap, and that no replica has other bytes for them.
func (r *tieredRig) expectBucketAgrees(topic string) {
	r.t.Helper()
	tiered := r.tieredEnds(topic)
	shelves := r.awaitShelves(topic, "the committed manifests are read", func(*shelf) error { return nil })
	for partition, p := range r.Partitions(topic) {
		s := shelves[int32(partition)]
		if s == nil {
			r.t.Fatalf("the bucket has nothing of partition %d of %s", partition, topic)
		}
		stored, end := r.storedBatches(s)
		if end < tiered[int32(partition)] {
			r.t.Fatalf("%s ends at %d, and its leader says %d", s.dir, end, tiered[int32(partition)])
		}
		for _, id := range p.ISR {
			for _, own := range r.Broker(id).LocalLog(topic, int32(partition)).Batches {
				if own.FirstOffset < end && !bytes.Equal(own.Bytes, stored[own.FirstOffset]) {
					r.t.Fatalf("broker %d and %s differ at offset %d", id, s.dir, own.FirstOffset)
				}
			}
		}
	}
}

// storedBatches returns a partition's batches by first offset, and their end.
func (r *tieredRig) storedBatches(s *shelf) (stored map[int64][]byte, end int64) {
	r.t.Helper()
	stored = map[int64][]byte{}
	for _, segment := range s.segments {
		key := path.Join(s.dir, segment.Name+".log")
		base := end
		batches, rest := harness.SplitBatches(r.Bucket.Get(key))
		for _, batch := range batches {
			if batch.FirstOffset != end {
				r.t.Fatalf("%s has offset %d where %d should come", key, batch.FirstOffset, end)
			}
			stored[end], end = batch.Bytes, batch.End()
		}
		if segment.Base != base || segment.End != end || len(rest) > 0 {
			r.t.Fatalf("%s holds offsets %d to %d and %d more bytes, and is listed as %+v", key, base, end, len(rest), segment)
		}
	}
	return stored, end
}
