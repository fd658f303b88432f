package cluster

import (
	"errors"
	"fmt"
	"sync"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/firn/firn/broker/internal/meta"
)

func TestLargeTopicChangesInOneStep(t *testing.T) {
	t.Parallel()
	etcd := startExternal(t)
	c := broker(t, dialing(etcd.addr), registration(1, "a"))
	before := c.Image().Revision
	id := create(t, c, "large", loadPage)
	grown, err := c.AddPartitions(t.Context(), id, loadPage, onBroker(1, 100))
	check(t, err)
	if grown != before+2 {
		t.Errorf("creation and growth took %d transactions", grown-before)
	}

	takeOver(t, c, id)
	loaded := connect(t, dialing(etcd.addr)).Image().TopicByID(id)
	if len(loaded.Partitions) != loadPage+100 {
		t.Fatalf("loaded %d partitions", len(loaded.Partitions))
	}
	for i, p := range loaded.Partitions {
		if p.Leader != c.Self() || p.Epoch != 1 {
			t.Fatalf("partition %d: %+v", i, p)
		}
	}

	revision, err := c.DeleteTopic(t.Context(), id)
	check(t, err)
	left, err := etcd.Get(t.Context(), "/firn/partitions/", clientv3.WithPrefix(), clientv3.WithCountOnly())
	check(t, err)
	want := meta.Tombstone{ID: id, Name: "large", Revision: revision}
	if got := c.Image().Tombstones(); left.Count != 0 || len(got) != 1 || got[0] != want {
		t.Errorf("%d keys and the tombstones %v are left", left.Count, got)
	}
}

func TestRacingBrokers(t *testing.T) {
	t.Parallel()
	cfg := dialing(startExternal(t).addr)
	brokers := []*Cluster{broker(t, cfg, registration(1, "a")), broker(t, cfg, registration(2, "b"))}
	shared := create(t, brokers[0], "shared", 1)
	// race counts the runs of do that succeed; the others must fail with refusal.
	race := func(refusal error, do func(i int, c *Cluster) error) (wins int) {
		var wg sync.WaitGroup
		errs := make([]error, 4)
		for i := range errs {
			wg.Go(func() { errs[i] = do(i, brokers[i%2]) })
		}
		wg.Wait()
		for _, err := range errs {
			if err == nil {
				wins++
			} else if !errors.Is(err, refusal) {
				t.Errorf("got %v, want %v", err, refusal)
			}
		}
		return wins
	}

	if wins := race(kerr.InvalidTopicException, func(i int, c *Cluster) error {
		_, _, err := c.CreateTopic(t.Context(), []string{"a.b.c", "a_b.c", "a.b_c", "a_b_c"}[i], onBroker(1, 1), nil)
		return err
	}); wins != 1 {
		t.Errorf("%d colliding topics were created", wins)
	}
	if wins := race(kerr.InvalidPartitions, func(_ int, c *Cluster) error {
		_, err := c.AddPartitions(t.Context(), shared, 1, onBroker(1, 2))
		return err
	}); wins != 1 {
		t.Errorf("the topic grew %d times", wins)
	}

	race(nil, func(i int, c *Cluster) error {
		_, err := c.AlterTopicConfig(t.Context(), shared, func(config map[string]string) (map[string]string, error) {
			config[fmt.Sprint("key", i)] = "set"
			return config, nil
		})
		return err
	})
	im, err := brokers[0].Sync(t.Context())
	check(t, err)
	if config := im.TopicByID(shared).Config; len(config) != 4 {
		t.Errorf("a setting was lost: %v", config)
	}

	var issued sync.Map
	race(nil, func(_ int, c *Cluster) error {
		for range 2 * meta.ProducerIDBlock {
			id, err := c.NextProducerID(t.Context())
			if _, twice := issued.LoadOrStore(id, true); err != nil || twice {
				return errors.Join(fmt.Errorf("producer id %d", id), err)
			}
		}
		return nil
	})

	if wins := race(kerr.UnknownTopicOrPartition, func(_ int, c *Cluster) error {
		_, err := c.DeleteTopic(t.Context(), shared)
		return err
	}); wins != 1 {
		t.Errorf("the topic was deleted %d times", wins)
	}
}
