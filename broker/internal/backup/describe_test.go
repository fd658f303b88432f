package backup

import (
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/firn/firn/broker/internal/meta"
	"github.com/firn/firn/broker/internal/meta/metatest"
)

func must(c meta.Change, err error) meta.Change {
	if err != nil {
		panic(err)
	}
	return c
}

// Buckets exist that hold these bytes: a change here needs a new FormatVersion.
func TestDescriptionFormat(t *testing.T) {
	s := metatest.New()
	s.Start(1, false)
	s.Commit(must(s.Image.CreateTopic(meta.TopicID{1}, "orders", [][]int32{{1}, {1}}, map[string]string{"retention.ms": "5"})))
	s.Commit(must(s.Image.CreateTopic(meta.TopicID{2}, "gone", [][]int32{{1}}, nil)))
	s.Commit(s.Image.Topic("gone").Delete())
	s.Start(1, false)
	want := `{"version":1,"cluster_id":"` + s.Image.Cluster.ID + `","generation":0,"revision":5,` +
		`"topics":[{"id":"AQAAAAAAAAAAAAAAAAAAAA","name":"orders","partitions":2,"replicas":[[1],[1]],"config":{"retention.ms":"5"}}],` +
		`"tombstones":[{"id":"AgAAAAAAAAAAAAAAAAAAAA","name":"gone","revision":5}]`
	want += fmt.Sprintf(`,"crc32c":%d}`, crc32.Checksum([]byte(want), crc32.MakeTable(crc32.Castagnoli)))
	if got, err := encodeDescription(s.Image); err != nil || string(got) != want {
		t.Fatalf("got %s, %v\nwant %s", got, err, want)
	}
}

func TestTheControllerDescribesACLsAndQuotasPromptlyAndNoUser(t *testing.T) {
	simulate(t, true, func(t *testing.T, w *world) {
		shows := func(end string) func() bool {
			return func() bool {
				members, _, _ := strings.Cut(w.descriptions[w.newest()], checksumField)
				return strings.HasSuffix(members+"}", `"tombstones":[]`+end)
			}
		}
		const promptly = describeInterval + 2*putTime
		acls := []meta.ACL{{
			Resource: kmsg.ACLResourceTypeGroup, Pattern: kmsg.ACLResourcePatternTypePrefixed, Name: `a"`,
			Principal: "User:billing", Host: "*", Operation: kmsg.ACLOperationDescribeConfigs, Permission: kmsg.ACLPermissionTypeDeny,
		}}
		w.do(func() { w.etcd.Commit(must(w.etcd.Image.AddACLs(acls))) })
		w.after(t, promptly, "it shows the ACL", shows(`,"acls":[{"resource":"group","pattern":"prefixed","name":"a\"",`+
			`"principal":"User:billing","host":"*","operation":"describe-configs","permission":"deny"}]}`))

		w.do(func() { w.etcd.Commit(must(w.etcd.Image.RemoveACLs(acls))) })
		w.after(t, promptly, "the ACL is gone", shows(`}`))

		w.do(func() {
			w.etcd.Commit(must(w.etcd.Image.CreateFirstUser("admin", map[string]meta.Credential{"SCRAM-SHA-256": {Salt: []byte("salt")}})))
			w.etcd.Commit(must(w.etcd.Image.AlterQuotas([]meta.QuotaChange{
				{Entity: meta.Entity{ClientID: meta.QuotaName{Name: "till"}}, Set: meta.Quota{"a": 1}},
				{Entity: meta.Entity{User: meta.QuotaName{Default: true}}, Set: meta.Quota{"b": 2}},
			})))
		})
		w.after(t, promptly, "it shows the quotas alone",
			shows(`,"quotas":[{"client_id":{"name":"till"},"limits":{"a":1}},{"user":{"default":true},"limits":{"b":2}}]}`))
	})
}

func TestWaitersShareOneDescription(t *testing.T) {
	simulate(t, false, func(t *testing.T, w *world) {
		topics := []*meta.Topic{w.create("a", 0), w.create("b", 0)}
		w.after(t, time.Hour, "only the controller writes unasked", func() bool { return w.tries == 0 })
		var wg sync.WaitGroup
		for i := range 20 {
			wg.Go(func() {
				if err := w.AwaitTopic(t.Context(), topics[i%2].ID); err != nil {
					t.Error(err)
				}
			})
		}
		wg.Wait()
		w.after(t, 0, "one description shows both", func() bool { return w.writes == 1 && w.newest() == topics[1].Revision })

		w.do(func() { w.etcd.Commit(must(w.etcd.Image.AddPartitions(topics[0], [][]int32{{1}}))) })
		err := w.AwaitTopic(t.Context(), topics[0].ID)
		w.after(t, 0, "new partitions need a new one", func() bool {
			return err == nil && strings.Contains(w.descriptions[w.newest()], `"partitions":2`)
		})
	})
}

func TestTopicDeletedDuringTheWaitIsNotDescribed(t *testing.T) {
	simulate(t, false, func(t *testing.T, w *world) {
		topic := w.create("a", 0)
		w.do(func() { w.down = true })
		time.AfterFunc(time.Second, func() { w.do(func() { w.etcd.Commit(topic.Delete()); w.down = false }) })
		if w.AwaitTopic(t.Context(), topic.ID) == nil {
			t.Fatal("an upload was allowed")
		}
	})
}

func TestControllerDescribesTheCatalogAlone(t *testing.T) {
	simulate(t, true, func(t *testing.T, w *world) {
		w.after(t, putTime, "a new cluster is described", func() bool { return w.writes == 1 })
		var topic *meta.Topic
		for i := range 50 {
			topic = w.create(fmt.Sprint("topic-", i), 0)
			time.Sleep(time.Millisecond)
		}
		w.after(t, 2*describeInterval, "a burst makes one more", func() bool { return w.writes == 2 && w.newest() == topic.Revision })

		w.do(func() {
			w.etcd.Commit(must(w.etcd.Image.MovePointer(topic.ID, 0, 0, meta.Pointer{}, meta.Pointer{Sequence: 1})))
			w.etcd.Start(1, false)
		})
		w.after(t, delay, "pointers and leaders make none, and the old one has its delay", func() bool { return w.writes == 2 && len(w.descriptions) == 2 })

		w.Close()
		w.start()
		w.after(t, 2*delay, "a restart writes none, and prunes", func() bool { return w.writes == 2 && len(w.descriptions) == 1 })
	})
}

func TestOutageIsRetriedWithBackoffAndLoggedOnce(t *testing.T) {
	simulate(t, false, func(t *testing.T, w *world) {
		topic := w.create("a", 0)
		w.do(func() { w.down = true })
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		if err := w.AwaitTopic(ctx, topic.ID); !errors.Is(err, errDown) || !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("got %v, want the context's error and the store's", err)
		}
		w.after(t, 0, "few tries, one line", func() bool { return w.tries < 20 && strings.Count(w.log.String(), "\n") == 1 })
		w.do(func() { w.down = false })
		w.after(t, longPause+putTime, "it heals unaided", func() bool { return w.newest() == topic.Revision })
	})
}

func TestDescriptionAheadOfEtcdStopsTheBroker(t *testing.T) {
	simulate(t, false, func(t *testing.T, w *world) {
		topic := w.create("a", 0)
		w.do(func() { w.descriptions[topic.Revision+100] = "{}" })
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		if err := w.AwaitTopic(ctx, topic.ID); err == nil || !strings.Contains(err.Error(), "restored from a backup") {
			t.Fatalf("got %v", err)
		}
		w.after(t, 0, "it stops, and writes nothing", func() bool { return w.failed != nil && w.writes == 0 })
	})
}
