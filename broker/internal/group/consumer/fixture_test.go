package consumer

import (
	"errors"
	"fmt"
	"iter"
	"log/slog"
	"maps"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/firn/firn/broker/internal/coordinator"
	"github.com/firn/firn/broker/internal/group/consumer/assign"
)

const (
	session          = 45 * time.Second
	rebalanceTimeout = 20 * time.Second
)

type (
	request  = kmsg.ConsumerGroupHeartbeatRequest
	response = kmsg.ConsumerGroupHeartbeatResponse
)

// cluster is Topics that change in place. A topic's id is its initial and its version.
type cluster struct {
	version int64
	topics  map[string]Topic
}

// set creates a topic, grows it, or with no partitions deletes it.
func (c *cluster) set(name string, partitions int32) {
	c.version++
	t, exists := c.topics[name]
	if !exists {
		t = Topic{Topic: assign.Topic{ID: [16]byte{name[0], byte(c.version >> 8), byte(c.version)}}, Name: name, Created: c.version}
	}
	t.Partitions = partitions
	if c.topics[name] = t; partitions == 0 {
		delete(c.topics, name)
	}
}

func (c *cluster) Version() int64 { return c.version }

func (c *cluster) Named(name string) (Topic, bool) {
	t, ok := c.topics[name]
	return t, ok
}

func (c *cluster) WithID(id [16]byte) (Topic, bool) {
	for _, t := range c.topics {
		if t.ID == id {
			return t, true
		}
	}
	return Topic{}, false
}

func (c *cluster) All() iter.Seq[Topic] {
	return slices.Values(slices.SortedFunc(maps.Values(c.topics), func(a, b Topic) int { return strings.Compare(a.Name, b.Name) }))
}

type testingT interface {
	Helper()
	Fatalf(format string, args ...any)
}

// A rig is a group, its log and a clock. At first there is a topic "a" of four partitions.
type rig struct {
	t testingT
	*Group
	cluster *cluster
	timing  Timing
	clock   time.Time
	log     []coordinator.Record
	refusal error             // of every write, while it is set
	blind   map[string]string // by member id, the initials of the topics that it does not see
}

// blindTo is a Sight of all topics but those with one of these initials.
type blindTo string

func (b blindTo) Sees(topic string) bool { return !strings.Contains(string(b), topic[:1]) }

func (r *rig) sightOf(id string) Sight { return blindTo(r.blind[id]) }

func newRig(t testingT) *rig {
	r := &rig{
		t: t, blind: map[string]string{}, cluster: &cluster{topics: map[string]Topic{}},
		timing: Timing{Session: session, Heartbeat: 5 * time.Second}, clock: time.UnixMilli(1_700_000_000_000),
	}
	r.cluster.set("a", 4)
	r.Group = New("g", &Config{
		Timing: func(string) Timing { return r.timing }, Topics: func() Topics { return r.cluster },
		MaxSize: math.MaxInt32, Assignors: []string{"uniform", "range"}, Logger: slog.New(slog.DiscardHandler),
	})
	return r
}

// step returns the refusal of its write, if it had one.
func (r *rig) step(handle func(*coordinator.Step)) error {
	r.t.Helper()
	s := &coordinator.Step{Now: r.clock}
	if handle(s); len(s.Records()) > 0 && r.refusal != nil {
		return r.refusal
	}
	r.log = append(r.log, s.Records()...)
	if err := s.Finish(r.Group, nil); err != nil {
		r.t.Fatalf("apply: %v", err)
	}
	return nil
}

func (r *rig) send(req *request) (resp response, err error) {
	r.t.Helper()
	if err := r.cfg.Validate(req); err != nil {
		return resp, err
	}
	if refusal := r.step(func(s *coordinator.Step) {
		resp, err = r.Heartbeat(s, Client{"client", "/127.0.0.1"}, r.sightOf(req.MemberID), req)
	}); refusal != nil {
		return response{}, refusal
	}
	return resp, err
}

// wait moves the clock, and runs the timers as the runtime does.
func (r *rig) wait(d time.Duration) {
	r.t.Helper()
	r.clock = r.clock.Add(d)
	for due := r.Deadline(); !due.IsZero() && !due.After(r.clock) && r.step(r.Expire) == nil; {
		due = r.Deadline()
	}
}

// load returns the group that a successor would find.
func (r *rig) load() *Group {
	r.t.Helper()
	g := New(r.id, r.cfg)
	for _, record := range r.log {
		if err := g.Apply(record); err != nil {
			r.t.Fatalf("load: %v", err)
		}
	}
	g.Resume(r.clock)
	return g
}

// compact keeps the last of each key among the first n records, unless it is a tombstone.
func (r *rig) compact(n int) {
	last := map[string]int{}
	for i, record := range r.log[:n] {
		last[string(record.Key)] = i
	}
	var kept []coordinator.Record
	for i, record := range r.log {
		if i >= n || last[string(record.Key)] == i && record.Value != nil {
			kept = append(kept, record)
		}
	}
	r.log = kept
}

// expect sends a heartbeat and compares the answer: an error's name, or the epoch and
// then the assignment if one is sent, as in "3 [a0 a1]".
func (r *rig) expect(req *request, want string) {
	r.t.Helper()
	resp, err := r.send(req)
	got := fmt.Sprint(resp.MemberEpoch)
	if err != nil {
		got = nameOf(err)
	} else if resp.Assignment != nil {
		var names []string
		for _, p := range partitionsOf(resp.Assignment) {
			names = append(names, fmt.Sprintf("%c%d", p.Topic[0], p.Index))
		}
		got += fmt.Sprint(" ", names)
	}
	if got != want {
		r.t.Fatalf("member %q at epoch %d: got %s, want %s (error: %v)", req.MemberID, req.MemberEpoch, got, want, err)
	}
}

func (r *rig) expectState(want string, members int) {
	r.t.Helper()
	if got := r.State(); got != want || len(r.members) != members {
		r.t.Fatalf("the group is %s with %d members, want %s with %d", got, len(r.members), want, members)
	}
}

// pair leaves x with a0 and a1, and y with a2 and a3, both at epoch 3.
func (r *rig) pair(x, y *request) {
	r.t.Helper()
	r.expect(x, "2 [a0 a1 a2 a3]")
	r.expect(y, "3 []")
	r.expect(beat("x", 2), "2 [a0 a1]")
	r.expect(r.owning(beat("x", 2), 0, 1), "3")
	r.expect(beat("y", 3), "3 [a2 a3]")
}

// owning says that the member owns these partitions of "a".
func (r *rig) owning(req *request, indexes ...int32) *request {
	req.Topics = ownership{{TopicID: r.cluster.topics["a"].ID, Partitions: indexes}}
	return req
}

func nameOf(err error) string {
	if kind, ok := errors.AsType[*kerr.Error](err); ok {
		return kind.Message
	}
	return fmt.Sprint(err)
}

func partitionsOf(a *kmsg.ConsumerGroupHeartbeatResponseAssignment) (partitions []partition) {
	for _, t := range a.Topics {
		for _, index := range t.Partitions {
			partitions = append(partitions, partition{Topic: t.TopicID, Index: index})
		}
	}
	return partitions
}

// beat is a heartbeat that says nothing new.
func beat(id string, epoch int32) *request {
	req := kmsg.NewPtrConsumerGroupHeartbeatRequest()
	req.Version, req.Group, req.MemberID, req.MemberEpoch = 1, "g", id, epoch
	return req
}

func join(id string, topics ...string) *request {
	req := subscribing(beat(id, joinEpoch), topics...)
	req.RebalanceTimeoutMillis, req.Topics = int32(rebalanceTimeout.Milliseconds()), ownership{}
	return req
}

func subscribing(req *request, topics ...string) *request {
	req.SubscribedTopicNames = append([]string{}, topics...)
	return req
}

func matching(req *request, pattern string) *request {
	req.SubscribedTopicRegex = &pattern
	return req
}

func as(req *request, instance string) *request {
	req.InstanceID = &instance
	return req
}

func voting(req *request, assignor string) *request {
	req.ServerAssignor = &assignor
	return req
}
