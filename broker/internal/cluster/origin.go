package cluster

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"

	"go.etcd.io/etcd/api/v3/mvccpb"

	"github.com/firn/firn/broker/internal/meta"
)

// originKey exists if the metadata was copied here from an embedded etcd.
const originKey = "origin"

// origin is that key's value.
type origin struct {
	ClusterID string `json:"cluster_id"`
	// Base is the revision that the embedded etcd had reached. Log dirs, brokers'
	// starts and the bucket's descriptions all count on revisions that never go
	// back, so outside this package a revision is etcd's plus Base.
	Base int64 `json:"base"`
	// Copy is random, and names one attempt.
	Copy     string `json:"copy"`
	Complete bool   `json:"complete"`
}

// toEtcd and fromEtcd leave 0, which is no revision, as it is.
func (o origin) toEtcd(revision int64) int64 {
	if revision == 0 {
		return 0
	}
	return revision - o.Base
}

func (o origin) fromEtcd(revision int64) int64 {
	if revision == 0 {
		return 0
	}
	return revision + o.Base
}

var errCopying = errors.New("a cluster's metadata is being moved there, or that was interrupted: " +
	"run 'firn cluster move-metadata' to its end before starting brokers")

// findOrigin returns the origin among kvs, or the zero value.
func findOrigin(kvs []*mvccpb.KeyValue, prefix string) (o origin, err error) {
	for _, kv := range kvs {
		if string(kv.Key) == prefix+originKey {
			if err := json.Unmarshal(kv.Value, &o); err != nil {
				return o, fmt.Errorf("key %s: %w", originKey, err)
			}
		}
	}
	return o, nil
}

// adoptOrigin takes the origin from the first load, which ends before any other
// goroutine reads it, and refuses a later load that has another.
func (c *Cluster) adoptOrigin(kvs []*mvccpb.KeyValue) error {
	o, err := findOrigin(kvs, c.prefix)
	switch {
	case err != nil:
		// If the format is a later one, that is the cause to name.
		keys := make([]meta.Event, len(kvs))
		for i, kv := range kvs {
			keys[i] = c.event(kv)
		}
		_, cause := meta.Empty().Apply(keys, 0)
		return cmp.Or(cause, err)
	case o != origin{} && !o.Complete:
		return errCopying
	case c.Image().Revision == 0:
		c.origin = o
	case o != c.origin:
		return errors.New("the cluster's metadata has been replaced, or restored from a backup: bring back its latest data" + meta.KeepDisksAdvice)
	}
	return nil
}
