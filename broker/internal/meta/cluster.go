package meta

import (
	"fmt"
	"math"
)

// The generation lies above these many low bits, so that a restored cluster
// outnumbers whatever its predecessor issued, recorded or not.
const (
	epochBits      = 24
	producerIDBits = 48
)

// MaxGeneration is the last whose leader epochs fit Kafka's 31 bits.
const MaxGeneration = math.MaxInt32 >> epochBits

// ProducerIDBlock is how many producer ids a broker reserves at a time.
const ProducerIDBlock = 1000

// Cluster is a cluster's identity.
type Cluster struct {
	ID         string // empty until the cluster is created
	Generation int32  // 0 at creation; a restore from the bucket adds one
}

// FirstEpoch is above every leader epoch of an earlier generation, and none of this one is below it.
func (c Cluster) FirstEpoch() int32 { return c.Generation << epochBits }

func (c Cluster) nextEpoch(epoch int32) (int32, error) {
	next := max(epoch+1, c.FirstEpoch())
	if next>>epochBits != c.Generation || epoch+1 < epoch {
		return 0, fmt.Errorf("generation %d has no leader epoch after %d", c.Generation, epoch)
	}
	return next, nil
}

// CreateCluster gives an empty etcd a cluster with a random id.
func CreateCluster() Change {
	var c Change
	c.require(clusterKey, 0)
	c.put(clusterKey, clusterValue{Version: newClusterVersion, ID: NewTopicID().String()})
	c.touchCatalog()
	return c
}

// ReserveProducerIDs takes the [ProducerIDBlock] ids that begin at first.
func (im *Image) ReserveProducerIDs() (first int64, c Change) {
	first = max(im.producerIDs.Next, int64(im.Cluster.Generation)<<producerIDBits)
	c.require(producerIDsKey, im.producersRevision)
	c.put(producerIDsKey, producerIDsValue{Next: first + ProducerIDBlock})
	return first, c
}
