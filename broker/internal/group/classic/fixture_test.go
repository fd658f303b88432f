package classic

import (
	"cmp"
	"errors"
	"log/slog"
	"slices"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/firn/firn/broker/internal/coordinator"
)

const (
	initialDelay     = 3 * time.Second
	sessionTimeout   = 10 * time.Second
	rebalanceTimeout = 30 * time.Second
)

var errRefused = kerr.CoordinatorNotAvailable

// A rig stands where the runtime does: it has the clock and the log.
type rig struct {
	*Group
	t   testing.TB
	cfg Config
	now time.Time
	log []coordinator.Record
	// refusing makes every write fail.
	refusing bool
	failure  error // of the last step's write
}

func newRig(t testing.TB) *rig {
	r := &rig{t: t, now: time.UnixMilli(1_700_000_000_000)}
	r.cfg = Config{MinSession: time.Second, MaxSession: time.Hour, InitialDelay: initialDelay, MaxSize: 100}
	r.Group = New("orders", &r.cfg, slog.New(slog.DiscardHandler))
	r.step(r.Create)
	return r
}

func (r *rig) step(handle func(*coordinator.Step)) {
	s := &coordinator.Step{Now: r.now}
	r.failure = nil
	handle(s)
	if r.refusing && len(s.Records()) > 0 {
		r.failure = errRefused
	} else {
		r.log = append(r.log, s.Records()...)
	}
	is(r.t, s.Finish(r.Group, r.failure), nil)
}

// pass moves the clock, and calls Expire only when Deadline says so.
func (r *rig) pass(d time.Duration) {
	end := r.now.Add(d)
	for calls := 0; !r.Deadline().IsZero() && !r.Deadline().After(end); calls++ {
		if calls > 1000 {
			r.t.Fatalf("the timers spin in state %s", r.State())
		}
		if r.Deadline().After(r.now) {
			r.now = r.Deadline()
		}
		if r.step(r.Expire); r.failure != nil {
			break
		}
	}
	r.now = end
}

// passAlive is pass, with heartbeats from some.
func (r *rig) passAlive(d time.Duration, alive ...*actor) {
	for ; d > 0; d -= time.Second {
		for _, a := range alive {
			_ = a.heartbeat() // Tests look at the state that results.
		}
		r.pass(min(d, time.Second))
	}
}

// failOver replaces the group by one that knows only the log.
func (r *rig) failOver() {
	r.Group = New(r.id, &r.cfg, r.logger)
	for _, record := range r.log {
		is(r.t, r.Apply(record), nil)
	}
	r.Resume(r.now)
}

func (r *rig) lastRecord() *kmsg.GroupMetadataValue {
	v, err := decode(r.log[len(r.log)-1].Value)
	is(r.t, err, nil)
	return v
}

// expect compares the state, and the members' names from the eldest on.
func (r *rig) expect(state string, generation int32, names ...string) {
	r.t.Helper()
	var got []string
	for _, m := range r.Describe().Members {
		got = append(got, m.ClientID)
	}
	if r.State() != state || r.Generation() != generation || !slices.Equal(got, names) {
		r.t.Fatalf("got %s in generation %d with %v, want %s in %d with %v", r.State(), r.Generation(), got, state, generation, names)
	}
}

// form brings actors into a stable generation, with the first as the leader of a new group.
func (r *rig) form(actors ...*actor) {
	r.t.Helper()
	for _, a := range actors {
		a.join()
	}
	for r.state == preparing {
		r.pass(initialDelay)
	}
	for _, a := range actors {
		a.joined(nil)
	}
	for _, a := range actors {
		a.sync(actors...)
	}
	for _, a := range actors {
		a.assigned(nil)
	}
}

// An actor is a client that a test moves by hand. Its next join is req.
type actor struct {
	r          *rig
	name       string
	req        kmsg.JoinGroupRequest
	generation int32
	joinReply  *coordinator.Reply[Joined]
	syncReply  *coordinator.Reply[Assigned]
}

// dynamic returns a consumer of the topic that has its name. Its version of JoinGroup
// is the last that needs no id.
func (r *rig) dynamic(name string, protocols ...string) *actor {
	a := &actor{r: r, name: name, req: kmsg.JoinGroupRequest{
		Version: memberIDRequiredSince - 1, ProtocolType: "consumer",
		SessionTimeoutMillis: int32(sessionTimeout.Milliseconds()), RebalanceTimeoutMillis: int32(rebalanceTimeout.Milliseconds()),
	}}
	if protocols == nil {
		protocols = []string{"range"}
	}
	for _, p := range protocols {
		a.req.Protocols = append(a.req.Protocols, kmsg.JoinGroupRequestProtocol{Name: p, Metadata: reading(name)})
	}
	return a
}

func (r *rig) static(name string, protocols ...string) *actor {
	a := r.dynamic(name, protocols...)
	a.req.Version, a.req.InstanceID = skipAssignmentSince, &name
	return a
}

// reserved returns an actor that has been through MEMBER_ID_REQUIRED.
func (r *rig) reserved(name string) *actor {
	a := r.dynamic(name)
	a.req.Version = memberIDRequiredSince
	a.req.MemberID = a.join().joined(kerr.MemberIDRequired).MemberID
	return a
}

func reading(topics ...string) []byte {
	return (&kmsg.ConsumerMemberMetadata{Version: 3, Topics: topics}).AppendTo(nil)
}

func (a *actor) join() *actor {
	a.joinReply = coordinator.NewReply[Joined]()
	a.r.step(func(s *coordinator.Step) { a.r.Join(s, Client{a.name, "/127.0.0.1"}, &a.req, a.joinReply) })
	return a
}

// joined takes the join's answer, which must have come.
func (a *actor) joined(want error) Joined {
	a.r.t.Helper()
	j := take(a.r.t, a.joinReply, want)
	if want == nil {
		a.req.MemberID, a.generation = j.MemberID, j.Generation
	}
	return j
}

// sync gives each of the assignees its name.
func (a *actor) sync(assignees ...*actor) *actor {
	req := a.syncRequest()
	for _, to := range assignees {
		req.GroupAssignment = append(req.GroupAssignment, kmsg.SyncGroupRequestGroupAssignment{MemberID: to.req.MemberID, MemberAssignment: []byte(to.name)})
	}
	return a.send(req)
}

func (a *actor) syncRequest() *kmsg.SyncGroupRequest {
	return &kmsg.SyncGroupRequest{MemberID: a.req.MemberID, InstanceID: a.req.InstanceID, Generation: a.generation}
}

func (a *actor) send(req *kmsg.SyncGroupRequest) *actor {
	a.syncReply = coordinator.NewReply[Assigned]()
	a.r.step(func(s *coordinator.Step) { a.r.Sync(s, req, a.syncReply) })
	return a
}

// assigned takes the sync's answer, which must have come.
func (a *actor) assigned(want error) string {
	a.r.t.Helper()
	return string(take(a.r.t, a.syncReply, want).Assignment)
}

func (a *actor) heartbeat() (err error) {
	a.r.step(func(s *coordinator.Step) {
		err = a.r.Heartbeat(s, &kmsg.HeartbeatRequest{MemberID: a.req.MemberID, InstanceID: a.req.InstanceID, Generation: a.generation})
	})
	return err
}

func (a *actor) commit() (err error) {
	a.r.step(func(s *coordinator.Step) { err = a.r.CheckCommit(s, a.req.MemberID, a.req.InstanceID, a.generation, 9) })
	return err
}

func (a *actor) leave() (err error) {
	a.r.step(func(s *coordinator.Step) {
		err = a.r.Leave(s, []kmsg.LeaveGroupRequestMember{{MemberID: a.req.MemberID, InstanceID: a.req.InstanceID}})[0]
	})
	return cmp.Or(a.r.failure, err)
}

func take[T any](t testing.TB, reply *coordinator.Reply[T], want error) T {
	t.Helper()
	value, answered, err := reply.Take()
	if !answered {
		t.Fatalf("got no answer, want one with the error %v", want)
	}
	is(t, err, want)
	return value
}

func waits[T any](t testing.TB, reply *coordinator.Reply[T]) {
	t.Helper()
	if value, answered, err := reply.Take(); answered {
		t.Fatalf("got the answer %+v with the error %v, want none yet", value, err)
	}
}

func is(t testing.TB, got, want error) {
	t.Helper()
	if !errors.Is(got, want) {
		t.Fatalf("got the error %v, want %v", got, want)
	}
}

func equal[T comparable](t testing.TB, got, want T) {
	t.Helper()
	if got != want {
		t.Fatalf("got %v, want %v", got, want)
	}
}
