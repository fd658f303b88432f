package cluster

import (
	"encoding/json"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"testing"

	"go.etcd.io/etcd/api/v3/mvccpb"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/firn/firn/broker/internal/meta"
	"github.com/firn/firn/tier"
)

// outgrown is an embedded etcd whose broker has crashed, and an empty external one.
type outgrown struct {
	etcd     external
	from, to Config // to is also what Transfer takes
	last     *meta.Image
	seen     tier.Revision
	producer int64 // an id that was handed out
}

func newOutgrown(t *testing.T) outgrown {
	t.Parallel()
	o := outgrown{etcd: startExternal(t), from: embedded(t)}
	c := broker(t, o.from, registration(1, "a"))
	id := create(t, c, "cluster", 2*meta.MaxOperations)
	takeOver(t, c, id)
	check(t, c.CommitPointer(t.Context(), id, 7, 1, pointer(0), pointer(1)))
	_, err := c.DeleteTopic(t.Context(), create(t, c, "gone", 1))
	check(t, err)
	o.producer, err = c.NextProducerID(t.Context())
	check(t, err)
	for batch := range slices.Chunk(allowances("orders", 3*meta.SetBatch), meta.SetBatch) {
		check(t, add(t, c, batch))
	}
	check(t, c.Apply(t.Context(), func(im *meta.Image) (meta.Change, error) {
		return im.AlterQuotas([]meta.QuotaChange{{Entity: meta.Entity{User: meta.QuotaName{Default: true}}, Set: meta.Quota{"a": 1}}})
	}))
	_, err = c.CreateFirstUser(t.Context(), "admin", "secret")
	check(t, err)
	o.last = c.Image()
	o.seen = tier.Revision{Topics: o.last.CatalogRevision, Latest: o.last.Revision}
	crash(c)
	check(t, c.Close())

	o.to = dialing(o.etcd.addr)
	o.to.Prefix, o.to.Dir = "/elsewhere", o.from.Dir
	o.from.ClusterID, o.to.ClusterID = o.last.Cluster.ID, o.last.Cluster.ID
	return o
}

func (o outgrown) transfer(t *testing.T) error {
	_, err := Transfer(t.Context(), o.to, o.seen)
	return err
}

// unfinish takes back a Transfer's last write.
func (o outgrown) unfinish(t *testing.T) {
	resp, err := o.etcd.Get(t.Context(), "/elsewhere/origin")
	check(t, err)
	found, err := findOrigin(resp.Kvs, "/elsewhere/")
	check(t, err)
	found.Complete = false
	value, err := json.Marshal(found)
	check(t, err)
	_, err = o.etcd.Put(t.Context(), "/elsewhere/origin", string(value))
	check(t, err)
	_, err = Connect(t.Context(), o.to)
	wantError(t, err, "to its end before starting brokers")
}

func TestTransferKeepsTheStateAndNoRevisionGoesBack(t *testing.T) {
	o := newOutgrown(t)
	check(t, o.transfer(t))
	o.unfinish(t)
	check(t, o.transfer(t))
	_, err := Connect(t.Context(), o.from)
	wantError(t, err, "has moved to etcd at "+o.etcd.addr)

	im, was := connect(t, o.to).Image(), o.last.Topics()[0]
	topic := im.TopicByID(was.ID)
	if im.Broker(1).Live || im.Controller != meta.NoBroker {
		t.Error("keys on a lease were copied")
	}
	if im.CatalogRevision <= o.last.Revision || topic.Revision > im.CatalogRevision || im.Tombstones()[0].Revision > im.CatalogRevision {
		t.Errorf("the catalog is at %d, after %d, with a topic at %d and %+v", im.CatalogRevision, o.last.Revision, topic.Revision, im.Tombstones())
	}
	for i, p := range topic.Partitions {
		if old := was.Partitions[i]; p.Epoch != old.Epoch || p.Pointer != old.Pointer || p.Leader != old.Leader {
			t.Fatalf("partition %d is %+v, and was %+v", i, p, old)
		}
	}

	if !slices.Equal(slices.Collect(im.ACLs().All()), slices.Collect(o.last.ACLs().All())) ||
		!reflect.DeepEqual(maps.Collect(im.Quotas().All()), maps.Collect(o.last.Quotas().All())) ||
		!reflect.DeepEqual(im.Users().Of("admin"), o.last.Users().Of("admin")) {
		t.Error("the ACLs, quotas or users differ")
	}

	c := broker(t, o.to, registration(1, "a"))
	check(t, add(t, c, allowances("later", 1)))
	takeOver(t, c, was.ID)
	check(t, c.CommitPointer(t.Context(), was.ID, 7, 2, pointer(1), pointer(2)))
	producer, err := c.NextProducerID(t.Context())
	check(t, err)
	if c.Process().Start <= o.last.Broker(1).Start || producer <= o.producer {
		t.Errorf("start %d after %d, producer id %d after %d", c.Process().Start, o.last.Broker(1).Start, producer, o.producer)
	}
	check(t, c.compact(t.Context(), c.Image().Revision))

	// One run too many changes nothing, here or elsewhere.
	check(t, o.transfer(t))
	o.to.Prefix = "/third"
	wantError(t, o.transfer(t), "has moved to")
	if im, err := c.Sync(t.Context()); err != nil || im.TopicByID(was.ID).Partitions[7].Pointer != pointer(2) || o.etcd.has(t, "/third/cluster") {
		t.Errorf("a later run changed something: %v", err)
	}
}

func TestTransferThatIsRefusedOrCutOffLeavesTheEmbeddedEtcdInUse(t *testing.T) {
	o := newOutgrown(t)
	taken := o
	taken.to.Prefix = "/firn"
	other := connect(t, dialing(o.etcd.addr))
	wantError(t, taken.transfer(t), "already holds a cluster")
	_, err := other.Sync(t.Context())
	check(t, err)

	stale := o
	stale.seen.Topics++
	wantError(t, stale.transfer(t), "lacks changes that the log dirs have seen")

	// As if it had been cut off halfway, with a key that the broker then deletes.
	check(t, o.transfer(t))
	o.unfinish(t)
	check(t, os.Remove(filepath.Join(o.from.Dir, movedName)))
	_, err = o.etcd.Delete(t.Context(), "/elsewhere/partitions/", clientv3.WithPrefix())
	check(t, err)
	c := broker(t, o.from, registration(1, "a"))
	_, err = c.RemoveTombstone(t.Context(), o.last.Tombstones()[0].ID)
	check(t, err)
	added := create(t, c, "added", 1)
	check(t, c.Close())

	check(t, o.transfer(t))
	if im := connect(t, o.to).Image(); im.TopicByID(added) == nil || len(im.Tombstones()) > 0 {
		t.Error("the second copy is not of the latest state")
	}
}

func TestBatchesFitATransactionAndSplitNoRevision(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	var kvs []*mvccpb.KeyValue
	for revision := range int64(500) {
		n := 1 + random.IntN([]int{3, meta.MaxOperations}[random.IntN(2)])
		value := make([]byte, random.IntN([]int{100, 1 << 20}[random.IntN(10)/9])/n)
		for i := range n {
			kvs = append(kvs, &mvccpb.KeyValue{Key: fmt.Append(nil, revision, i), Value: value, ModRevision: revision})
		}
	}
	for len(kvs) > 0 {
		n, size := batchLength(kvs), 0
		for _, kv := range kvs[:n] {
			size += len(kv.Value)
		}
		if n == 0 || n > meta.MaxOperations || size > 1<<20 || n < len(kvs) && kvs[n].ModRevision == kvs[n-1].ModRevision {
			t.Fatalf("a batch of %d keys and %d bytes, from revision %d", n, size, kvs[0].ModRevision)
		}
		kvs = kvs[n:]
	}
}
