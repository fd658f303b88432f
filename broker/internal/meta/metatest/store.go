// Package metatest commits changes as etcd would, in memory, for tests of what
// plans on an image.
package metatest

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/firn/firn/broker/internal/meta"
)

// Store is a key space with its mirror. It panics on what etcd or the mirror
// would refuse outright. It is not safe for concurrent use.
type Store struct {
	Image *meta.Image // empty while Restoring
	// Restoring is set while a restore has claimed the keys, so that no broker would start.
	Restoring bool
	Events    []meta.Event // every one so far
	keys      map[string]meta.Event
}

// Blank returns a store that holds nothing.
func Blank() *Store { return &Store{Image: meta.Empty(), keys: map[string]meta.Event{}} }

// New returns a store that holds a new cluster.
func New() *Store {
	s := Blank()
	s.Commit(meta.CreateCluster())
	return s
}

// Clone returns a store that goes its own way from here.
func (s *Store) Clone() *Store {
	return &Store{Image: s.Image, Restoring: s.Restoring, Events: slices.Clip(s.Events), keys: maps.Clone(s.keys)}
}

// Commit applies c and reports true, if its conditions hold.
func (s *Store) Commit(c meta.Change) bool {
	if n := max(len(c.Conditions), len(c.Writes)); n > meta.MaxOperations {
		panic(fmt.Sprintf("a transaction of %d operations", n))
	}
	for _, condition := range c.Conditions {
		if s.keys[condition.Key].Revision != condition.Revision {
			return false
		}
	}
	first, revision := len(s.Events), s.Image.Revision+1
	for _, w := range c.Writes {
		s.write(w, revision)
	}
	events := s.Events[first:]
	if s.Restoring {
		events = s.Keys()
	}
	im, err := s.Image.Apply(events, revision)
	if s.Restoring = errors.Is(err, meta.ErrRestoring); s.Restoring {
		im, err = meta.Empty().Apply(nil, revision)
	}
	if err != nil {
		panic(err)
	}
	s.Image = im
	return true
}

func (s *Store) write(w meta.Write, revision int64) {
	if w.Op == meta.Put {
		e := meta.Event{Key: w.Key, Value: w.Value, Created: revision, Revision: revision, Lease: w.Lease}
		if old, ok := s.keys[w.Key]; ok {
			e.Created = old.Created
		}
		s.keys[w.Key] = e
		s.Events = append(s.Events, e)
		return
	}
	for _, e := range s.Keys() {
		if e.Key == w.Key || w.Op == meta.DeletePrefix && strings.HasPrefix(e.Key, w.Key) {
			delete(s.keys, e.Key)
			s.Events = append(s.Events, meta.Event{Key: e.Key, Deleted: true, Revision: revision})
		}
	}
}

// Keys returns what a load would: every key, in order.
func (s *Store) Keys() []meta.Event {
	return slices.SortedFunc(maps.Values(s.keys), func(a, b meta.Event) int { return strings.Compare(a.Key, b.Key) })
}

// Start registers a process of broker id on the directory that it always has.
func (s *Store) Start(id int32, clean bool) *meta.Broker {
	r := meta.Registration{NodeID: id, Directories: []string{fmt.Sprint("dir-", id)}}
	if old := s.Image.Broker(id); clean && old != nil {
		r.CleanStart = old.Start
	}
	_, change := s.Image.Register(r, s.Image.Revision)
	s.Commit(change)
	return s.Image.Broker(id)
}

// Expire ends the lease of broker id.
func (s *Store) Expire(id int32) {
	var c meta.Change
	for _, e := range s.Keys() {
		if b := s.Image.Broker(id); b != nil && b.Live && e.Lease == b.Lease {
			c.Writes = append(c.Writes, meta.Write{Op: meta.Delete, Key: e.Key})
		}
	}
	s.Commit(c)
}

// Create adds a topic with a partition for each replica list.
func (s *Store) Create(name string, replicas ...[]int32) *meta.Topic {
	change, err := s.Image.CreateTopic(meta.NewTopicID(), name, replicas, nil)
	if err != nil {
		panic(err)
	}
	s.Commit(change)
	return s.Image.Topic(name)
}

// Transit commits transitions that were planned on the store's image.
func (s *Store) Transit(transitions ...meta.Transition) {
	batches, err := s.Image.Batch(transitions)
	if err != nil {
		panic(err)
	}
	for _, batch := range batches {
		s.Commit(batch.Change)
	}
}

// Elect begins a new epoch of a partition, under that leader and ISR.
func (s *Store) Elect(topic string, index int32, leader meta.Member, isr ...meta.Member) {
	tr := s.Image.Topic(topic).Transition(index)
	tr.Leader, tr.ISR, tr.Electable, tr.NewEpoch = leader, isr, nil, true
	s.Transit(tr)
}

// Restored returns a store that a restore has just filled, as generation 2.
func Restored(r meta.Restore, contents meta.Contents) *Store {
	s, claim := Blank(), meta.Claim{Cluster: meta.Cluster{ID: "c", Generation: 2}, Token: "t", Attempt: 1}
	s.Commit(claim.Stake())
	claim.Revision = s.Image.Revision
	changes, err := claim.Fill(contents)
	if err != nil {
		panic(err)
	}
	for _, c := range append(changes, claim.Finish(r)) {
		s.Commit(c)
	}
	return s
}
