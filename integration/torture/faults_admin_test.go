//go:build linux

package torture

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
)

// partition picks one of a lasting topic, internal or not.
func (f *fault) partition() (topic string, index int32) {
	names := slices.DeleteFunc(slices.Sorted(maps.Keys(f.topics)), func(name string) bool { return name == doomedTopic })
	topic = pick(f.random, names...)
	return topic, f.random.Int32N(f.topics[topic].partitions)
}

// reassign gives a few partitions another set of two to four replicas.
func (f *fault) reassign() {
	for range 3 {
		topic, index := f.partition()
		f.persist(func(ctx context.Context) error {
			t, err := describe(ctx, f.admin.next(), topic)
			if err != nil {
				return err
			}
			old := t.Partitions[index].Replicas
			replicas := old
			for slices.Equal(slices.Sorted(slices.Values(replicas)), slices.Sorted(slices.Values(old))) {
				replicas = nil
				for _, i := range f.random.Perm(len(f.nodes))[:min(len(f.nodes), pick(f.random, 2, 3, 3, 4))] {
					replicas = append(replicas, f.nodes[i].ID)
				}
			}
			f.logf("%s-%d from %v to %v", topic, index, old, replicas)
			return f.admin.reassign(ctx, topic, index, replicas)
		})
	}
	f.occurred(true)
}

func (f *fault) moveLeader() {
	for range 3 {
		topic, index := f.partition()
		f.logf("%s-%d", topic, index)
		f.persist(func(ctx context.Context) error { return f.admin.moveLeader(ctx, topic, index) })
	}
	f.occurred(true)
}

// deleteTopic deletes a topic under its clients, and creates another of that name.
func (f *fault) deleteTopic() {
	f.claim(doomedTopic)
	old := f.topics[doomedTopic]
	f.logf("life %d ends", old.life)
	old.doomed.Store(true)
	f.persist(func(ctx context.Context) error { return f.admin.delete(ctx, old.id) })
	f.occurred(true)
	f.sleep(shortest, longest/2)
	f.lifted = true
	f.await(old.crew.dismiss)

	// Clients go by name, so none may start while a broker still knows the old topic.
	var id [16]byte
	f.persist(func(ctx context.Context) (err error) {
		refusal := f.admin.create(ctx, old.shape)
		if id, err = f.admin.agreedID(ctx, doomedTopic); err != nil || id == old.id {
			return errors.Join(fmt.Errorf("%s has yet to begin again", doomedTopic), refusal, err)
		}
		return nil
	})
	f.employOnDoomed(f.newLife(old.shape, id))
}
