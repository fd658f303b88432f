package backup

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"

	"github.com/firn/firn/broker/internal/words"
	"github.com/firn/firn/tier"
	"github.com/firn/firn/tier/store"
)

// mostClustersNamed keeps a message about a shared bucket readable.
const mostClustersNamed = 20

// ErrNoCluster is Open's answer for a store that answers, and holds no cluster or not the one named.
var ErrNoCluster = errors.New("it holds no cluster")

// DamageError is Open's answer if the newest description is not what was written.
type DamageError struct {
	Key string
	Err error
}

func (e *DamageError) Error() string {
	return fmt.Sprintf("the cluster's description %s is damaged (%v). A running cluster writes another at the next change to a topic; "+
		"otherwise put back a sound copy, or delete it to go by an older one if there is one", e.Key, e.Err)
}

// Stored is a cluster as its bucket alone shows it.
type Stored struct {
	Store  store.Store
	Reader *tier.ArchiveReader
	// Generations have claimed the bucket, in order. There is at least one.
	Generations []int32
	// Description is the newest, and may be of an earlier generation than the last. If the
	// cluster never wrote one it has only the cluster's id, and the revision 0.
	Description Description
}

// Open reads a cluster's generations and its description, and writes nothing. If clusterID
// is empty, the store must hold just one cluster.
func Open(ctx context.Context, s store.Store, clusterID string) (_ *Stored, err error) {
	if clusterID == "" {
		if clusterID, err = onlyCluster(ctx, s); err != nil {
			return nil, err
		}
	}
	c := &Stored{Store: s, Reader: tier.NewArchiveReader(s, clusterID)}
	if fs.ValidPath(clusterID) && !strings.ContainsAny(clusterID, "./") {
		if c.Generations, err = c.Reader.Generations(ctx); err != nil {
			return nil, err
		}
	}
	if len(c.Generations) == 0 {
		return nil, noSuchCluster(ctx, s, clusterID)
	}
	if c.Description, err = readDescription(ctx, c.Reader, clusterID); err != nil {
		return nil, err
	}
	return c, nil
}

// Generation returns the one that owns the bucket.
func (c *Stored) Generation() int32 { return slices.Max(c.Generations) }

// Topic returns the described topic that has a name.
func (c *Stored) Topic(name string) (Topic, bool) {
	if i := slices.IndexFunc(c.Description.Topics, func(t Topic) bool { return t.Name == name }); i >= 0 {
		return c.Description.Topics[i], true
	}
	return Topic{}, false
}

func onlyCluster(ctx context.Context, s store.Store) (string, error) {
	switch ids, err := tier.ArchivedClusters(ctx, s); {
	case errors.Is(err, store.ErrCrowded):
		return "", fmt.Errorf("%w; check the prefix in the URL, or name the cluster with --cluster", err)
	case err != nil:
		return "", err
	case len(ids) == 0:
		return "", ErrNoCluster
	case len(ids) > 1:
		return "", fmt.Errorf("it holds %d clusters: %s. Choose one with --cluster", len(ids), words.List(ids, mostClustersNamed))
	default:
		return ids[0], nil
	}
}

func noSuchCluster(ctx context.Context, s store.Store, id string) error {
	if ids, _ := tier.ArchivedClusters(ctx, s); len(ids) > 0 { // The keys may reach only one cluster's part.
		return fmt.Errorf("%w %q, only %s", ErrNoCluster, id, words.List(ids, mostClustersNamed))
	}
	return fmt.Errorf("%w %q", ErrNoCluster, id)
}

func readDescription(ctx context.Context, r *tier.ArchiveReader, clusterID string) (Description, error) {
	stored, err := r.Description(ctx)
	if err != nil || stored.Key == "" {
		return Description{Version: FormatVersion, ClusterID: clusterID}, err
	}
	d, err := DecodeDescription(stored.Body)
	if err == nil && (d.ClusterID != clusterID || d.Generation != stored.Generation || d.Revision != stored.Revision) {
		err = fmt.Errorf("it describes generation %d of cluster %q at revision %d", d.Generation, d.ClusterID, d.Revision)
	}
	if err != nil {
		return Description{}, &DamageError{stored.Key, err}
	}
	return d, nil
}
