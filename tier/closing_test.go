package tier

import (
	"testing"
	"time"

	"golang.org/x/sync/errgroup"
)

func TestManyLogsThatShareTheirSyncsStopCleanly(t *testing.T) {
	dir, cloud := t.TempDir(), &link{cloud: newCloud(t)}
	for life := range int64(2) {
		r := &rig{t: t}
		e, err := Open(Config{NodeID: 1, Dirs: []string{dir}, CacheBytes: 1 << 20, ProducerExpiry: time.Hour, Store: cloud})
		r.must(err)
		equal(t, "the process that stopped cleanly", e.Identity().CleanStart, life)
		r.must(e.Join(Cluster{ID: clusterID}, cloud))
		logs := make([]*Log, manyLogs)
		var opening errgroup.Group
		opening.SetLimit(maxClosing)
		for i := range logs {
			opening.Go(func() (err error) {
				logs[i], err = e.OpenLog(ID{Topic: orders.Topic, TopicID: orders.TopicID, Partition: int32(i)}, tiered, State{Leader: true})
				return err
			})
		}
		r.must(opening.Wait())
		for _, r.log = range logs {
			equal(t, "the durable end", r.log.view().hot.Bounds().Flushed, life)
			r.append(batchAt(nil, time.Now().UnixMilli()))
		}
		r.must(e.Close(life + 1))
		r.must(e.Unlock())
	}
}
