package meta_test

import (
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/firn/firn/broker/internal/meta"
	"github.com/firn/firn/broker/internal/meta/metatest"
)

// moment is an image with what had happened by then.
type moment struct {
	image  *meta.Image
	events int
	keys   []meta.Event
}

// plan draws any change that im allows. It is empty if the draw is refused.
func plan(t *rapid.T, im *meta.Image) (c meta.Change) {
	broker := rapid.Int32Range(1, 2).Draw(t, "broker")
	name := rapid.SampledFrom([]string{"a.b", "a_b", "c"}).Draw(t, "name")
	topic := im.Topic(name)
	if topic == nil {
		return orNothing(im.CreateTopic(meta.NewTopicID(), name, [][]int32{{broker}, {broker, 3}}, nil))
	}
	index := rapid.Int32Range(0, int32(len(topic.Partitions)-1)).Draw(t, "partition")
	p := topic.Partitions[index]
	switch rapid.IntRange(0, 8).Draw(t, "change") {
	case 0:
		return orNothing(election(im, topic, index, im.Broker(broker).Member()))
	case 1:
		return orNothing(im.MovePointer(topic.ID, index, p.Epoch, p.Pointer, meta.Pointer{Sequence: p.Pointer.Sequence + 1}))
	case 2:
		return orNothing(im.RaiseLogStart(topic.ID, index, p.Epoch, rapid.Int64Range(0, 9).Draw(t, "offset")))
	case 3:
		return orNothing(im.AddPartitions(topic, [][]int32{{broker}}))
	case 4:
		return orNothing(topic.Configure(map[string]string{"at": fmt.Sprint(im.Revision)}))
	case 5:
		return topic.Delete()
	case 6:
		return orNothing(im.ConfigureBroker(broker, map[string]string{"at": fmt.Sprint(im.Revision)}))
	case 7:
		if b := im.Broker(broker); b.Live {
			return b.Stop()
		}
	}
	return im.RemoveTombstone(topic.ID)
}

func orNothing(c meta.Change, err error) meta.Change {
	if err != nil {
		return meta.Change{}
	}
	return c
}

// history runs restarts, expiries, and changes that were planned on any earlier image.
func history(t *rapid.T) (*metatest.Store, []moment) {
	s := metatest.New()
	s.Start(1, false)
	s.Start(2, false)
	var moments []moment
	for range rapid.IntRange(1, 60).Draw(t, "steps") {
		moments = append(moments, moment{s.Image, len(s.Events), s.Keys()})
		switch rapid.IntRange(0, 9).Draw(t, "step") {
		case 8:
			s.Start(rapid.Int32Range(1, 2).Draw(t, "started"), rapid.Bool().Draw(t, "clean"))
		case 9:
			s.Expire(rapid.Int32Range(1, 2).Draw(t, "expired"))
		default:
			lag := rapid.IntRange(0, len(moments)-1).Draw(t, "lag")
			s.Commit(plan(t, moments[len(moments)-1-lag].image))
		}
	}
	return s, append(moments, moment{s.Image, len(s.Events), s.Keys()})
}

func sameState(t *rapid.T, how string, got *meta.Image, err error, want *meta.Image) {
	if err != nil {
		t.Fatalf("%s: %v", how, err)
	}
	same := got.Cluster == want.Cluster && got.Controller == want.Controller && got.CatalogRevision == want.CatalogRevision &&
		slices.Equal(got.Tombstones(), want.Tombstones()) && maps.Equal(got.BrokerConfig(1), want.BrokerConfig(1)) &&
		slices.EqualFunc(got.Brokers(), want.Brokers(), func(a, b *meta.Broker) bool { return reflect.DeepEqual(a, b) }) &&
		slices.EqualFunc(got.Topics(), want.Topics(), func(a, b *meta.Topic) bool { return reflect.DeepEqual(a, b) && got.TopicByID(a.ID) == a })
	if !same {
		t.Fatalf("%s gives another image at revision %d", how, want.Revision)
	}
}

func TestEveryWayToARevisionGivesTheSameImage(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		s, moments := history(t)
		for _, m := range moments {
			batched, err := m.image.Apply(s.Events[m.events:], s.Image.Revision)
			sameState(t, "one batch", batched, err, s.Image)
			reloaded, err := m.image.Reload(s.Keys(), s.Image.Revision)
			sameState(t, "a reload", reloaded, err, s.Image)
			for _, next := range []*meta.Image{batched, reloaded} {
				for _, topic := range next.Topics() {
					if old := m.image.TopicByID(topic.ID); old != topic && reflect.DeepEqual(old, topic) {
						t.Fatalf("%s is unchanged and has a new address", topic.Name)
					}
				}
			}
			// Which also shows that nothing since has modified the old image.
			loaded, err := meta.Empty().Apply(m.keys, m.image.Revision)
			sameState(t, "a load", loaded, err, m.image)
		}
	})
}

func TestReloadNoticesARestoreThatRaisedTheRevision(t *testing.T) {
	for name, lost := range map[string]func(*meta.Image, *meta.Topic) meta.Change{
		"deletion": func(_ *meta.Image, t *meta.Topic) meta.Change { return t.Delete() },
		"epoch": func(im *meta.Image, t *meta.Topic) meta.Change {
			return must(election(im, t, 0, im.Broker(1).Member()))
		},
		"pointer": func(im *meta.Image, t *meta.Topic) meta.Change {
			return must(im.MovePointer(t.ID, 0, 0, meta.Pointer{}, meta.Pointer{Sequence: 1}))
		},
		"log start": func(im *meta.Image, t *meta.Topic) meta.Change { return must(im.RaiseLogStart(t.ID, 0, 0, 1)) },
		"ACL":       func(im *meta.Image, _ *meta.Topic) meta.Change { return must(im.AddACLs([]meta.ACL{allowance("a")})) },
		"user":      func(im *meta.Image, _ *meta.Topic) meta.Change { return must(im.CreateFirstUser("admin", nil)) },
		"quota":     func(im *meta.Image, _ *meta.Topic) meta.Change { return must(im.AlterQuotas(limit("billing", 1))) },
		"producer ids": func(im *meta.Image, _ *meta.Topic) meta.Change {
			_, change := im.ReserveProducerIDs()
			return change
		},
	} {
		s := metatest.New()
		s.Start(1, false)
		topic := s.Create("a", []int32{1})
		backup := s.Keys()
		s.Commit(lost(s.Image, topic))
		if _, err := s.Image.Reload(backup, 1e9); err == nil || !strings.Contains(err.Error(), "restored from a backup") {
			t.Errorf("a lost %s: got %v", name, err)
		}
	}
}

func TestStaleChangesBreakNoInvariant(t *testing.T) {
	type epochOf struct {
		topic     meta.TopicID
		partition int
		epoch     int32
	}
	rapid.Check(t, func(t *rapid.T) {
		s, moments := history(t)
		ledBy := map[epochOf][2]int64{}
		for i, m := range moments[1:] {
			for _, topic := range m.image.Topics() {
				for j, p := range topic.Partitions {
					if p.Leader != meta.NoLeader {
						key, process := epochOf{topic.ID, j, p.Epoch}, [2]int64{int64(p.Leader.ID), m.image.Broker(p.Leader.ID).Start}
						if first, ok := ledBy[key]; ok && first != process {
							t.Fatalf("two processes lead %s-%d in epoch %d", topic.Name, j, p.Epoch)
						}
						ledBy[key] = process
					}
					if was := moments[i].image.TopicByID(topic.ID).Partition(int32(j)); was != nil {
						checkStep(t, was, p)
					}
				}
			}
		}
		for _, tombstone := range s.Image.Tombstones() {
			prefix := "partitions/" + tombstone.ID.String()
			if slices.ContainsFunc(s.Keys(), func(e meta.Event) bool { return strings.HasPrefix(e.Key, prefix) }) {
				t.Fatalf("deleted topic %s has keys", tombstone.Name)
			}
		}
	})
}

func checkStep(t *rapid.T, was, p *meta.Partition) {
	backwards := p.Epoch < was.Epoch || p.LogStart < was.LogStart || p.Pointer.Sequence < was.Pointer.Sequence
	leaderless := was.Leader == meta.NoLeader && (p.Pointer != was.Pointer || p.LogStart != was.LogStart)
	if backwards || leaderless {
		t.Fatalf("%+v became %+v", was, p)
	}
}

func TestPointerCostsTheSameAllocationsAtAnySize(t *testing.T) {
	allocations := func(topics, partitions int) float64 {
		s := metatest.New()
		s.Start(1, false)
		for i := range topics {
			s.Create(fmt.Sprint("topic-", i), slices.Repeat([][]int32{{1}}, partitions)...)
		}
		before, first := s.Image, len(s.Events)
		s.Commit(must(before.MovePointer(before.Topics()[0].ID, 0, 0, meta.Pointer{}, meta.Pointer{Sequence: 1})))
		if s.Image.RolesRevision != before.RolesRevision || s.Image.CatalogRevision != before.CatalogRevision {
			t.Error("a pointer would wake the controller")
		}
		return testing.AllocsPerRun(10, func() { _, _ = before.Apply(s.Events[first:], s.Image.Revision) })
	}
	// The race detector makes the standard library's pools drop a few objects.
	if small, large := allocations(1, 1), allocations(100, 100); large > small+5 {
		t.Errorf("%v allocations with one partition, and %v with 10,000", small, large)
	}
}
