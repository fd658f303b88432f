package cluster

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"go.etcd.io/etcd/api/v3/mvccpb"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/firn/firn/broker/internal/meta"
	"github.com/firn/firn/tier"
	"github.com/firn/firn/tier/vfs"
)

// movedName is a file in the directory of an embedded etcd that has been left.
const movedName = "moved"

// departure is the content of movedName.
type departure struct {
	To   string `json:"to"`   // for people
	Copy string `json:"copy"` // the origin's
}

// readDeparture returns the zero value if the embedded etcd in dir is still in use.
func readDeparture(dir string) (d departure, err error) {
	path := filepath.Join(dir, movedName)
	data, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return d, nil
	}
	if err == nil {
		err = json.Unmarshal(data, &d)
	}
	if err != nil {
		return d, fmt.Errorf("read %s: %w", path, err)
	}
	return d, nil
}

func (d departure) write(dir string) error {
	data, err := json.Marshal(d)
	if err == nil {
		err = vfs.Replace(vfs.OS{}, filepath.Join(dir, movedName), append(data, '\n'))
	}
	if err != nil {
		return fmt.Errorf("mark %s as moved: %w", dir, err)
	}
	return syncDirs(dir)
}

func (d departure) refusal() error {
	return fmt.Errorf("the metadata has moved to %s, and the embedded copy is out of date: set etcd.endpoints and etcd.prefix to that place", d.To)
}

// readEmbedded returns the cluster's keys, less its prefix and those on leases,
// oldest first. The prefix need not be the one that it is moving to.
func readEmbedded(ctx context.Context, cfg Config, seen tier.Revision, log *slog.Logger) (kvs []*mvccpb.KeyValue, revision int64, err error) {
	source, err := startEmbedded(ctx, cfg.Dir, log)
	if err != nil {
		return nil, 0, err
	}
	defer func() { err = errors.Join(err, source.close()) }()
	all, err := source.Get(ctx, "", clientv3.WithPrefix())
	if err != nil {
		return nil, 0, fmt.Errorf("read %s: %w", source.name, err)
	}
	prefix := findPrefix(all.Kvs, cfg.ClusterID)
	if prefix == "" {
		return nil, 0, fmt.Errorf("%s does not hold cluster %s, to which the log dirs belong", source.name, cfg.ClusterID)
	}
	var events []meta.Event
	for _, kv := range all.Kvs {
		if key, ok := strings.CutPrefix(string(kv.Key), prefix); ok && kv.Lease == 0 {
			kv.Key = []byte(key)
			kvs = append(kvs, kv)
			events = append(events, meta.Event{Key: key, Value: kv.Value, Revision: kv.ModRevision})
		}
	}
	im, err := meta.Empty().Apply(events, all.Header.Revision)
	if err != nil {
		return nil, 0, fmt.Errorf("%s: %w", source.name, err)
	}
	// The copy's revisions are all new, so this is the last chance to notice.
	if im.Revision < seen.Latest || im.CatalogRevision < seen.Topics {
		return nil, 0, fmt.Errorf("%s lacks changes that the log dirs have seen: it was restored from a backup, or the broker has run on another etcd since. "+
			"Bring back its latest data"+meta.KeepDisksAdvice, source.name)
	}
	slices.SortStableFunc(kvs, func(a, b *mvccpb.KeyValue) int { return cmp.Compare(a.ModRevision, b.ModRevision) })
	return kvs, im.Revision, nil
}

// findPrefix returns the prefix under which kvs hold a cluster, or "".
func findPrefix(kvs []*mvccpb.KeyValue, clusterID string) string {
	const key = "cluster"
	for _, kv := range kvs {
		if prefix, ok := strings.CutSuffix(string(kv.Key), "/"+key); ok {
			if im, err := meta.Empty().Apply([]meta.Event{{Key: key, Value: kv.Value}}, 1); err == nil && im.Cluster.ID == clusterID {
				return prefix + "/"
			}
		}
	}
	return ""
}
