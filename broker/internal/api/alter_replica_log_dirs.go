// AlterReplicaLogDirs, versions 0 to 2.

package api

import (
	"cmp"
	"context"
	"path/filepath"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/firn/firn/broker/internal/auth/acl"
	"github.com/firn/firn/broker/internal/meta"
	"github.com/firn/firn/tier"
)

// alterReplicaLogDirs confirms that replicas are where they are asked to be, and
// refuses to move any. The plan that kafka-reassign-partitions prints for a
// rollback names each replica's log dir, and cannot be executed without this.
func (c *call) alterReplicaLogDirs(ctx context.Context, req *kmsg.AlterReplicaLogDirsRequest, resp *kmsg.AlterReplicaLogDirsResponse) {
	var im *meta.Image
	var disks []tier.Disk
	homes := make(map[topicPartition]string)
	denied := c.client.Check(acl.Alter, acl.Cluster)
	if denied == nil { // Otherwise no dir is known, and nothing is looked up.
		im, disks = c.recentImage(ctx), c.replicas.Disks()
		for _, r := range c.replicas.Reports() {
			homes[topicPartition{r.Topic, r.Index}] = r.Dir
		}
	}
	for _, dir := range req.Dirs {
		path := filepath.Clean(dir.Dir)
		known := slices.ContainsFunc(disks, func(d tier.Disk) bool { return d.Path == path })
		for _, t := range dir.Topics {
			out := kmsg.AlterReplicaLogDirsResponseTopic{Topic: t.Topic}
			for _, index := range t.Partitions {
				name := topicPartition{t.Topic, index}
				var err error = kerr.LogDirNotFound
				if len(t.Topic) > meta.MaxNameLength {
					err = kerr.InvalidTopicException
				} else if known {
					err = checkHome(im, name, homes[name], path)
				}
				out.Partitions = append(out.Partitions, kmsg.AlterReplicaLogDirsResponseTopicPartition{Partition: index, ErrorCode: c.code(cmp.Or(denied, err))})
			}
			resp.Topics = append(resp.Topics, out)
		}
	}
}

// checkHome compares a replica's log dir, empty if it is not here, with the one wanted.
func checkHome(im *meta.Image, name topicPartition, home, wanted string) error {
	switch _, err := name.find(im); {
	case err != nil:
		return err
	case home == "":
		return kerr.ReplicaNotAvailable // tools ask again until a reassignment has brought it
	case home != wanted:
		return kerr.PolicyViolation
	}
	return nil
}
