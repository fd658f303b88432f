// Package restore brings a cluster back from its bucket into an empty etcd.
package restore

import "github.com/firn/firn/broker/internal/meta"

// Plan is what a restore puts into etcd, as plain values.
type Plan struct {
	Cluster meta.Cluster // in its new generation
	meta.Restore
	meta.Contents
}
