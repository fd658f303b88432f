package group

import (
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/firn/firn/broker/internal/config"
	"github.com/firn/firn/broker/internal/coordinator"
	"github.com/firn/firn/broker/internal/group/classic"
	"github.com/firn/firn/broker/internal/group/consumer"
	"github.com/firn/firn/broker/internal/meta"
	"github.com/firn/firn/broker/internal/meta/metatest"
)

const (
	retention  = 10 * time.Hour
	checkEvery = time.Hour
	session    = 500 * time.Hour // outlasts most tests
)

var errRefusedWrite = errors.New("the log refuses the write")

type failer interface {
	Helper()
	Fatalf(format string, args ...any)
}

// A rig runs a machine as the runtime does, with a slice for its log and a clock of
// its own. The cluster has the topics a and b.
type rig struct {
	*machine
	t     failer
	store *metatest.Store
	now   time.Time
	log   []coordinator.Record
	// refusal is the fate of the steps that write.
	refusal error
}

func newRig(t failer) *rig {
	r := &rig{t: t, store: metatest.New(), now: time.UnixMilli(1_800_000_000_000)}
	r.store.Start(1, true)
	r.createTopic("a")
	r.createTopic("b")
	r.machine = r.load(nil)
	return r
}

func (r *rig) createTopic(name string) { r.store.Create(name, []int32{1}, []int32{1}) }

// deleteTopic does not tell the machine.
func (r *rig) deleteTopic(name string) { r.store.Commit(r.store.Image.Topic(name).Delete()) }

func (r *rig) load(log []coordinator.Record) *machine {
	cfg := Config{
		Settings: config.Groups{
			Retention: retention, RetentionCheck: checkEvery, MemberBytes: 1 << 20,
			Classic:  config.ClassicGroups{MaxSession: session, MaxSize: 10},
			Consumer: config.ConsumerGroups{Enabled: true, Session: session, Heartbeat: time.Second, MaxSize: 10, Assignors: []string{"uniform"}},
		},
		Image: func() *meta.Image { return r.store.Image }, Logger: slog.New(slog.DiscardHandler),
	}
	m := newMachine(&shared{Config: cfg, consumers: newConsumerConfig(cfg)})
	for _, record := range log {
		expect(r.t, "a load", m.Apply(record), nil)
	}
	m.Resume(r.now)
	return m
}

func (r *rig) step(handle func(*coordinator.Step)) (refusal error) {
	s, bytes := &coordinator.Step{Now: r.now}, 0
	handle(s)
	for _, record := range s.Records() {
		refusal, bytes = r.refusal, bytes+size(record)
	}
	if bytes >= 1<<20 {
		r.t.Fatalf("a step wrote %d bytes, which the smallest segment cannot hold", bytes)
	}
	expect(r.t, "applying a step", s.Finish(logged{r}, refusal), nil)
	r.Deadline()
	return refusal
}

// logged applies to a rig's machine, and keeps the log.
type logged struct{ *rig }

func (l logged) Apply(record coordinator.Record) error {
	l.log = append(l.log, record)
	return l.machine.Apply(record)
}

// do returns what a client would be told.
func (r *rig) do(handle func(*coordinator.Step) error) (err error) {
	if refusal := r.step(func(s *coordinator.Step) { err = handle(s) }); refusal != nil {
		return refusal
	}
	return err
}

// pass lets time go by, and stops short at a write that is refused.
func (r *rig) pass(d time.Duration) {
	end := r.now.Add(d)
	for due := r.Deadline(); !due.IsZero() && !due.After(end); due = r.Deadline() {
		if due.After(r.now) {
			r.now = due
		}
		if r.step(r.Expire) != nil {
			break
		}
	}
	r.now = end
}

func (r *rig) offset(topic string, index int32, offset int64) Offset {
	return Offset{Partition: Partition{topic, index}, TopicID: r.store.Image.Topic(topic).ID, Offset: offset, Committed: Default}
}

// outsider is a client of a group that is no member.
func outsider(id string) Commit {
	return Commit{Group: id, Generation: -1, Version: 9, RetentionMillis: Default}
}

func (r *rig) tryCommit(who Commit, offsets ...Offset) error {
	who.Offsets = offsets
	return r.do(func(s *coordinator.Step) error { return r.commit(s, who) })
}

// commitTo stores an offset for partition 0 of each topic.
func (r *rig) commitTo(who Commit, topics ...string) {
	r.t.Helper()
	for _, topic := range topics {
		expect(r.t, "a commit", r.tryCommit(who, r.offset(topic, 0, 1)), nil)
	}
}

func (r *rig) deleteGroup(id string) (err error) {
	for done := false; !done && err == nil; {
		err = r.do(func(s *coordinator.Step) (err error) { done, err = r.delete(s, id); return err })
	}
	return err
}

func (r *rig) deleteOffsetsOf(id string, partitions ...Partition) (spared []string, err error) {
	wanted, kept := map[Partition]bool{}, map[string]bool{}
	for _, p := range partitions {
		wanted[p] = true
	}
	err = r.do(func(s *coordinator.Step) error { _, err := r.deleteOffsets(s, id, wanted, kept); return err })
	return slices.Sorted(maps.Keys(kept)), err
}

func answer[T any](r *rig, handle func(*coordinator.Step, *coordinator.Reply[T])) (value T, err error) {
	reply := coordinator.NewReply[T]()
	_ = r.step(func(s *coordinator.Step) { handle(s, reply) }) // The reply carries the error.
	r.pass(0)
	value, _, err = reply.Take()
	return value, err
}

// joinClassic adds a member, and leaves the group waiting for its assignment.
func (r *rig) joinClassic(id, protocolType string, topics ...string) Commit {
	r.t.Helper()
	req := &kmsg.JoinGroupRequest{
		Version: 3, Group: id, ProtocolType: protocolType,
		SessionTimeoutMillis: int32(session.Milliseconds()), RebalanceTimeoutMillis: int32(session.Milliseconds()),
		Protocols: []kmsg.JoinGroupRequestProtocol{{Name: "range", Metadata: (&kmsg.ConsumerMemberMetadata{Topics: topics}).AppendTo(nil)}},
	}
	join := func(s *coordinator.Step, reply *coordinator.Reply[classic.Joined]) {
		r.join(s, classic.Client{}, req, reply)
	}
	joined, err := answer(r, join)
	for errors.Is(err, errCreated) {
		joined, err = answer(r, join)
	}
	expect(r.t, "a join", err, nil)
	return Commit{Group: id, MemberID: joined.MemberID, Generation: joined.Generation, Version: 9, RetentionMillis: Default}
}

// classicMember makes a stable group of one.
func (r *rig) classicMember(id, protocolType string, topics ...string) Commit {
	r.t.Helper()
	who := r.joinClassic(id, protocolType, topics...)
	_, err := answer(r, func(s *coordinator.Step, reply *coordinator.Reply[classic.Assigned]) {
		members, _ := membersOf[*classic.Group](r.machine, id)
		members.Sync(s, &kmsg.SyncGroupRequest{Group: id, MemberID: who.MemberID, Generation: who.Generation}, reply)
	})
	expect(r.t, "a sync", err, nil)
	return who
}

// consumerMember makes a group of one under the consumer protocol.
func (r *rig) consumerMember(id string, topics ...string) (Commit, error) {
	who, req := outsider(id), kmsg.NewPtrConsumerGroupHeartbeatRequest()
	req.Version, req.Group, req.MemberID, req.RebalanceTimeoutMillis = 1, id, "member", int32(session.Milliseconds())
	req.SubscribedTopicNames, req.Topics = topics, []kmsg.ConsumerGroupHeartbeatRequestTopic{}
	err := r.do(func(s *coordinator.Step) error {
		members, _ := claim[*consumer.Group](r.machine, s, id, consumerKind)
		resp, err := members.Heartbeat(s, consumer.Client{}, nil, req)
		who.MemberID, who.Generation = req.MemberID, resp.MemberEpoch
		return err
	})
	return who, err
}

func (r *rig) leave(who Commit) {
	err := r.step(func(s *coordinator.Step) {
		if members, ok := membersOf[*classic.Group](r.machine, who.Group); ok {
			members.Leave(s, []kmsg.LeaveGroupRequestMember{{MemberID: who.MemberID}})
		} else if members, ok := membersOf[*consumer.Group](r.machine, who.Group); ok {
			_, err := members.Heartbeat(s, consumer.Client{}, nil, &kmsg.ConsumerGroupHeartbeatRequest{Version: 1, MemberID: who.MemberID, MemberEpoch: -1})
			expect(r.t, "a leave", err, nil)
		}
	})
	expect(r.t, "the write of a leave", err, nil)
	r.pass(0)
}

// holds checks in which topics a group has offsets stored, hidden or not. A group
// that does not exist is "gone".
func (r *rig) holds(what, id, want string) {
	r.t.Helper()
	got := "gone"
	if g := r.groups[id]; g != nil {
		var topics []string
		for p := range g.offsets {
			topics = append(topics, p.Topic)
		}
		slices.Sort(topics)
		got = fmt.Sprint(slices.Compact(topics))
	}
	if got != want {
		r.t.Fatalf("%s: group %s is %s, want %s", what, id, got, want)
	}
}

func expect(t failer, what string, got, want error) {
	t.Helper()
	if !errors.Is(got, want) {
		t.Fatalf("%s: got %v, want %v", what, got, want)
	}
}
