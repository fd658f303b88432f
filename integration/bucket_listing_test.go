package integration

import (
	"encoding/json"
	"fmt"
	"maps"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/firn/firn/integration/internal/harness"
)

// storedEntry is a manifest's entry as the storage formats document it. The
// tests parse it by themselves, as a stranger to the broker would.
type storedEntry struct {
	Name      string
	Level     int
	Base, End int64
}

// tidy returns nil if a partition has one manifest, which reaches end, and the
// bucket holds what that lists and nothing else of the partition but the objects
// that are named as spared.
func (r *storeRig) tidy(topic string, partition int32, end int64, spared ...string) error {
	r.t.Helper()
	var dir string
	var held, manifests []string
	for _, key := range r.bucket.TopicKeys(topic) {
		if path.Base(path.Dir(key)) != strconv.Itoa(int(partition)) {
			continue
		}
		dir, held = path.Dir(key), append(held, path.Base(key))
		if strings.HasPrefix(path.Base(key), "manifest.") {
			manifests = append(manifests, path.Base(key))
		}
	}
	if len(manifests) != 1 {
		return fmt.Errorf("the manifests are %q", manifests)
	}
	var manifest struct {
		Body struct {
			End     int64
			Entries []storedEntry
		}
	}
	data, err := r.bucket.TryGet(path.Join(dir, manifests[0]))
	if err != nil {
		return err
	}
	if err := json.Unmarshal(data, &manifest); err != nil {
		return err
	}
	if manifest.Body.End != end {
		return fmt.Errorf("%s reaches %d, not %d", manifests[0], manifest.Body.End, end)
	}
	listed, err := r.listedBy(dir, manifest.Body.Entries)
	if err != nil {
		return err
	}
	listed = slices.Concat(listed, manifests, spared)
	if unlisted, missing := namesLacking(listed, held), namesLacking(held, listed); len(unlisted)+len(missing) > 0 {
		return fmt.Errorf("%q are not listed, and %q are missing", unlisted, missing)
	}
	for _, key := range r.bucket.Uploads() {
		if path.Dir(key) == dir {
			return fmt.Errorf("an upload of %s is unfinished", key)
		}
	}
	return nil
}

func (r *storeRig) listedBy(dir string, entries []storedEntry) (names []string, err error) {
	for _, e := range entries {
		if e.Level == 0 {
			names = append(names, e.Name+".log", e.Name+".meta")
			continue
		}
		var page struct{ Body []storedEntry }
		data, err := r.bucket.TryGet(path.Join(dir, e.Name))
		if err != nil {
			return nil, err
		}
		if err := json.Unmarshal(data, &page); err != nil {
			return nil, err
		}
		below, err := r.listedBy(dir, page.Body)
		if err != nil {
			return nil, err
		}
		names = append(append(names, e.Name), below...)
	}
	return names, nil
}

// namesLacking returns those of wanted that are not among have.
func namesLacking(have, wanted []string) []string {
	lacking := map[string]bool{}
	for _, name := range wanted {
		lacking[name] = true
	}
	for _, name := range have {
		delete(lacking, name)
	}
	return slices.Sorted(maps.Keys(lacking))
}

// awaitTidy waits until the bucket holds all of a ledger's records that the log
// retains, and nothing that its manifests do not list.
func (r *storeRig) awaitTidy(ledger *harness.Ledger, spared ...string) {
	r.t.Helper()
	for partition, end := range ledger.End() {
		harness.Eventually(r.t, "the bucket holds just what the manifest of "+ledger.Topic+" lists", func() error {
			return r.tidy(ledger.Topic, partition, end, spared...)
		})
	}
}

// awaitRemoteStart waits until the first .log object of a topic's first
// partition is that of offset or, if offset is -1, until there is none.
func (r *storeRig) awaitRemoteStart(topic string, offset int64) {
	r.t.Helper()
	harness.Eventually(r.t, fmt.Sprintf("the bucket holds %s from %d", topic, offset), func() error {
		keys := append(r.bucket.Segments(topic, 0), "nothing")
		if harness.BaseOffset(keys[0]) != offset {
			return fmt.Errorf("it begins with %s", keys[0])
		}
		return nil
	})
}
