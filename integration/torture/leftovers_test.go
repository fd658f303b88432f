//go:build linux

package torture

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/firn/firn/integration/internal/harness"
)

// disksAtTarget returns nil if each broker has just its own partitions, and no more
// of them than their settings keep.
func (r *run) disksAtTarget() (err error) {
	for _, n := range r.nodes {
		wanted := []string{"firn.json", "scrub.json"}
		for name, t := range r.topics {
			for index, p := range r.Partitions(name) {
				if slices.Contains(p.Replicas, n.ID) {
					wanted = append(wanted, filepath.Base(n.PartitionDir(name, int32(index))))
					err = errors.Join(err, n.atTarget(t, int32(index)))
				}
			}
		}
		entries, failure := os.ReadDir(n.LogDirs()[0])
		err = errors.Join(err, failure)
		for _, entry := range entries {
			if !slices.Contains(wanted, entry.Name()) {
				err = errors.Join(err, fmt.Errorf("broker %d keeps %s", n.ID, entry.Name()))
			}
		}
	}
	return err
}

func (n *node) atTarget(t *topic, index int32) error {
	dir, bases := n.PartitionDir(t.name, index), n.LocalSegments(t.name, index)
	if len(bases) == 0 {
		return fmt.Errorf("%s has no segment", dir)
	}
	var later int64 // the bytes of all segments but the oldest, which a limit cannot split
	for _, path := range n.LocalFiles(t.name, index, "[0-9]*") {
		info, err := os.Stat(path)
		if err != nil {
			return err
		}
		base, suffix := harness.BaseOffset(path), filepath.Ext(path)
		if suffix == ".tmp" || suffix == ".swap" || suffix != ".snapshot" && !slices.Contains(bases, base) || base < bases[0] {
			return fmt.Errorf("%s is left over", path)
		}
		if suffix == ".log" && base > bases[0] {
			later += info.Size()
		}
	}
	if t.tiered() && later >= localBytes {
		return fmt.Errorf("%s keeps %d bytes after its oldest segment, of those at %v", dir, later, bases)
	}
	return nil
}

// expectNoDamage fails if a broker ever took a file for damaged. It would mend that in
// silence, but no fault here spoils what is synced.
func (n *node) expectNoDamage(t *testing.T) {
	for _, process := range n.Runs() {
		for line := range strings.Lines(process.Stderr()) {
			if strings.Contains(line, n.disk.Dir) && strings.Contains(line, " is damaged") && !strings.Contains(line, "after its checkpoint") {
				t.Errorf("%v says: %s", n, line)
				return
			}
		}
	}
}

// bucketTidy returns nil if the bucket holds just what the present topics' committed
// manifests list, the groups' offsets and the cluster's description. Any broker may have written that too.
func (r *run) bucketTidy() (err error) {
	var shelved []string
	for name := range r.topics {
		shelves, failure := r.Shelves(name)
		err = errors.Join(err, failure)
		for _, shelf := range shelves {
			shelved, err = append(shelved, shelf.Dir), errors.Join(err, shelf.Tidy())
		}
	}
	var descriptions, offsets int
	for _, key := range r.Bucket.Keys() {
		switch {
		case strings.Contains(key, "/cluster/"):
			descriptions++
		case strings.Contains(key, "/groups/"):
			offsets++
		case !strings.Contains(key, "/generation/") && !slices.Contains(shelved, filepath.Dir(key)):
			return errors.Join(err, fmt.Errorf("%s belongs to no topic", key))
		}
	}
	if offsets == 0 || offsets > int(r.topics[offsetsTopic].partitions) {
		err = errors.Join(err, fmt.Errorf("there are %d objects of the groups' offsets", offsets))
	}
	if uploads := r.Bucket.Uploads(); descriptions == 0 || descriptions > len(r.nodes) || len(uploads) > 0 {
		err = errors.Join(err, fmt.Errorf("there are %d descriptions, and the unfinished uploads %q", descriptions, uploads))
	}
	return err
}
