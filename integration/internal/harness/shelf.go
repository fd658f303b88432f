package harness

import (
	"encoding/json"
	"fmt"
	"path"
	"slices"
	"strconv"
	"strings"

	clientv3 "go.etcd.io/etcd/client/v3"
)

// Shelf is what the bucket holds of one partition, read as the formats are
// documented and not by the broker's code.
type Shelf struct {
	Dir      string
	Held     []string  // the names of all its objects
	Listed   []string  // of the committed manifest and of all that it leads to
	Segments []Shelved // in the manifest's order
}

// Shelved is an entry of a manifest or a page.
type Shelved struct {
	Name      string
	Keys      string // the name of a segment's key list, if it has one
	Level     int
	Base, End int64
}

// Tidy returns nil if the shelf holds just what is listed.
func (s *Shelf) Tidy() error {
	without := func(names, others []string) []string {
		return slices.DeleteFunc(slices.Clone(names), func(name string) bool { return slices.Contains(others, name) })
	}
	if orphans, missing := without(s.Held, s.Listed), without(s.Listed, s.Held); len(orphans)+len(missing) > 0 {
		return fmt.Errorf("%s has the orphans %q, and lacks %q", s.Dir, orphans, missing)
	}
	return nil
}

// Shelves reads a topic's partitions from the bucket, by their pointers in etcd.
// It fails if a manifest is replaced and deleted meanwhile.
func (c *Cluster) Shelves(topic string) (map[int32]*Shelf, error) {
	c.t.Helper()
	shelves, folder := map[int32]*Shelf{}, ""
	for _, key := range c.Bucket.TopicKeys(topic) {
		dir, partition := path.Dir(key), NumberEnding(path.Dir(key))
		if shelves[partition] == nil {
			shelves[partition], folder = &Shelf{Dir: dir}, path.Base(path.Dir(dir))
		}
		shelves[partition].Held = append(shelves[partition].Held, path.Base(key))
	}
	prefix := path.Join(c.Settings["etcd.prefix"], "partitions", strings.TrimPrefix(folder, topic+"-"), "pointer") + "/"
	etcd := c.Etcd.Client(c.t)
	defer etcd.Close()
	pointers, err := etcd.Get(Context(c.t), prefix, clientv3.WithPrefix())
	if err != nil {
		return nil, err
	}
	for _, kv := range pointers.Kvs {
		var pointer struct{ Manifest string }
		var manifest struct {
			Body struct{ Entries []Shelved }
		}
		Check(c.t, json.Unmarshal(kv.Value, &pointer))
		s := shelves[NumberEnding(string(kv.Key))]
		if s == nil {
			return nil, fmt.Errorf("the bucket has nothing for %s", kv.Key)
		}
		if err := readListing(c, s, pointer.Manifest, &manifest); err != nil {
			return nil, err
		}
		if err := s.unfold(c, manifest.Body.Entries); err != nil {
			return nil, err
		}
	}
	return shelves, nil
}

// NumberEnding returns the partition that is the last part of a key, or 0.
func NumberEnding(key string) int32 {
	number, _ := strconv.ParseInt(path.Base(key), 10, 32)
	return int32(number)
}

func (s *Shelf) unfold(c *Cluster, entries []Shelved) error {
	for _, e := range entries {
		var page struct{ Body []Shelved }
		if e.Keys != "" {
			s.Listed = append(s.Listed, e.Keys)
		}
		if e.Level == 0 {
			s.Segments, s.Listed = append(s.Segments, e), append(s.Listed, e.Name+".log", e.Name+".meta")
		} else if err := readListing(c, s, e.Name, &page); err != nil {
			return err
		}
		if err := s.unfold(c, page.Body); err != nil {
			return err
		}
	}
	return nil
}

func readListing[Listing any](c *Cluster, s *Shelf, name string, into *Listing) error {
	key := path.Join(s.Dir, name)
	if c.listings[key] == nil {
		data, err := c.Bucket.TryGet(key)
		if err != nil {
			return fmt.Errorf("get %s: %w", key, err)
		}
		c.listings[key] = data
	}
	s.Listed = append(s.Listed, name)
	return json.Unmarshal(c.listings[key], into)
}
