package classic

import (
	"fmt"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

func TestOnlyTheLeaderLearnsTheMembers(t *testing.T) {
	r := newRig(t)
	a, b := r.dynamic("a").join(), r.static("b").join()
	r.pass(2 * initialDelay)
	leader, follower := a.joined(nil), b.joined(nil)
	r.expect("CompletingRebalance", 1, "a", "b")
	equal(t, follower.Leader, leader.MemberID)
	equal(t, follower.ProtocolType+" "+follower.Protocol, "consumer range")
	equal(t, len(follower.Members), 0)
	equal(t, len(leader.Members), 2)
	second := leader.Members[1]
	equal(t, second.MemberID, follower.MemberID)
	equal(t, *second.InstanceID, "b")
	equal(t, string(second.ProtocolMetadata), string(reading("b")))
}

func TestAMemberIDIsTheClientsAndAUUID(t *testing.T) {
	for client, prefix := range map[string]string{"billing": "billing", "": "", strings.Repeat("é", 16000): strings.Repeat("é", 127)} {
		id := newRig(t).reserved(client).req.MemberID
		if !regexp.MustCompile(`^` + prefix + `-[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$`).MatchString(id) {
			t.Errorf("got the id %.300q", id)
		}
	}
}

func TestAReservedIDHoldsUpARebalanceUntilItIsUsedOrLapses(t *testing.T) {
	for name, end := range map[string]func(r *rig, b *actor){
		"used":   func(_ *rig, b *actor) { b.join() },
		"left":   func(_ *rig, b *actor) { is(t, b.leave(), nil) },
		"lapsed": func(r *rig, b *actor) { r.pass(sessionTimeout); b.join().joined(kerr.UnknownMemberID) },
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			a := r.dynamic("a")
			r.form(a)
			b := r.reserved("b")
			r.expect("Stable", 1, "a")
			waits(t, a.join().joinReply)
			end(r, b)
			equal(t, a.joined(nil).Generation, 2)
		})
	}
}

func TestReservedIDsAreBoundedAndKeepNobodyOut(t *testing.T) {
	r := newRig(t)
	for range maxPending + 10 {
		r.reserved("gone")
	}
	a := r.reserved("a")
	equal(t, len(r.pending), maxPending)
	r.form(a)
	r.passAlive(sessionTimeout, a)
	equal(t, len(r.pending), 0)
}

func TestTheInitialDelayGrowsWhileMembersCome(t *testing.T) {
	for _, c := range []struct {
		name      string
		arrivals  []time.Duration // after the one before
		rebalance time.Duration
		want      time.Duration
	}{
		{"alone", nil, rebalanceTimeout, 3 * time.Second},
		{"one more", []time.Duration{time.Second}, rebalanceTimeout, 6 * time.Second},
		{"two in one delay", []time.Duration{time.Second, time.Second}, rebalanceTimeout, 6 * time.Second},
		{"one in each delay", []time.Duration{time.Second, 3 * time.Second}, rebalanceTimeout, 9 * time.Second},
		{"up to the rebalance timeout", []time.Duration{time.Second, 3 * time.Second, 2 * time.Second}, 7 * time.Second, 7 * time.Second},
		{"a rebalance timeout below the delay", []time.Duration{time.Second}, time.Second, 3 * time.Second},
	} {
		t.Run(c.name, func(t *testing.T) {
			r := newRig(t)
			end := r.now.Add(c.want)
			var last *actor
			for _, gap := range append([]time.Duration{0}, c.arrivals...) {
				r.pass(gap)
				last = r.dynamic("a")
				last.req.RebalanceTimeoutMillis = int32(c.rebalance.Milliseconds())
				last.join()
			}
			r.pass(end.Sub(r.now) - time.Millisecond)
			waits(t, last.joinReply)
			r.pass(time.Millisecond)
			equal(t, last.joined(nil).Generation, 1)
		})
	}
}

func TestTheMembersVoteForAProtocol(t *testing.T) {
	for _, c := range []struct{ members, want string }{
		{"range,sticky", "range"},
		{"range,sticky sticky,range sticky,range", "sticky"},
		{"range,sticky range,sticky sticky", "sticky"},
		{"range,sticky sticky,range", "range"},
		{"range,range,sticky sticky,sticky", "sticky"},
	} {
		r := newRig(t)
		var actors []*actor
		for i, protocols := range strings.Fields(c.members) {
			actors = append(actors, r.dynamic(fmt.Sprint(i), strings.Split(protocols, ",")...))
		}
		r.form(actors...)
		if got := r.Describe().Protocol; got != c.want {
			t.Errorf("%s chose %s, want %s", c.members, got, c.want)
		}
	}
}

func TestAJoinThatDoesNotFitChangesNothing(t *testing.T) {
	for name, c := range map[string]struct {
		change func(*kmsg.JoinGroupRequest)
		want   error
	}{
		"another type":        {func(req *kmsg.JoinGroupRequest) { req.ProtocolType = "connect" }, kerr.InconsistentGroupProtocol},
		"no common protocol":  {func(req *kmsg.JoinGroupRequest) { req.Protocols[0].Name = "sticky" }, kerr.InconsistentGroupProtocol},
		"no protocol":         {func(req *kmsg.JoinGroupRequest) { req.Protocols = nil }, kerr.InconsistentGroupProtocol},
		"an unknown id":       {func(req *kmsg.JoinGroupRequest) { req.MemberID = "x" }, kerr.UnknownMemberID},
		"an unknown instance": {func(req *kmsg.JoinGroupRequest) { req.MemberID, req.InstanceID = "x", new("y") }, kerr.UnknownMemberID},
		"another's instance":  {func(req *kmsg.JoinGroupRequest) { req.MemberID, req.InstanceID = "x", new("a") }, kerr.FencedInstanceID},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			r.form(r.static("a", "range", "sticky"), r.dynamic("b"))
			stranger := r.dynamic("c")
			c.change(&stranger.req)
			equal(t, stranger.join().joined(c.want).MemberID, stranger.req.MemberID)
			r.expect("Stable", 1, "a", "b")
		})
	}
}

func TestAnEmptyGroupTakesAnyProtocolType(t *testing.T) {
	r := newRig(t)
	a, worker := r.dynamic("a"), r.dynamic("worker", "sessioned")
	r.form(a)
	is(t, a.leave(), nil)
	equal(t, r.ProtocolType(), "consumer")
	worker.req.ProtocolType = ""
	worker.join().joined(kerr.InconsistentGroupProtocol)
	worker.req.ProtocolType = "connect"
	r.form(worker)
	r.failOver()
	equal(t, r.ProtocolType()+" "+r.Describe().Protocol, "connect sessioned")
}

func TestCheckJoinBoundsTheSessionAndTheNames(t *testing.T) {
	long := strings.Repeat("x", 1<<15)
	cfg := Config{MinSession: 6 * time.Second, MaxSession: time.Minute}
	for _, c := range []struct {
		req  kmsg.JoinGroupRequest
		want error
	}{
		{kmsg.JoinGroupRequest{SessionTimeoutMillis: 5999}, kerr.InvalidSessionTimeout},
		{kmsg.JoinGroupRequest{SessionTimeoutMillis: 6000}, nil},
		{kmsg.JoinGroupRequest{SessionTimeoutMillis: 60000, ProtocolType: long[1:]}, nil},
		{kmsg.JoinGroupRequest{SessionTimeoutMillis: 60001}, kerr.InvalidSessionTimeout},
		{kmsg.JoinGroupRequest{SessionTimeoutMillis: 6000, ProtocolType: long}, kerr.InvalidRequest},
		{kmsg.JoinGroupRequest{SessionTimeoutMillis: 6000, InstanceID: &long}, kerr.InvalidRequest},
		{kmsg.JoinGroupRequest{SessionTimeoutMillis: 6000, Protocols: []kmsg.JoinGroupRequestProtocol{{Name: long}}}, kerr.InvalidRequest},
	} {
		is(t, cfg.CheckJoin(&c.req), c.want)
	}
}

func TestWhichRejoinsStartARebalance(t *testing.T) {
	for _, c := range []struct {
		name                               string
		synced, leader, changed, rebalance bool
	}{
		{name: "a follower", synced: true},
		{name: "a follower with new topics", synced: true, changed: true, rebalance: true},
		{name: "the leader", synced: true, leader: true, rebalance: true},
		{name: "the leader before its sync", leader: true},
		{name: "a follower with new topics before the sync", changed: true, rebalance: true},
	} {
		t.Run(c.name, func(t *testing.T) {
			r := newRig(t)
			a, b := r.dynamic("a").join(), r.dynamic("b").join()
			r.pass(2 * initialDelay)
			a.joined(nil)
			b.joined(nil)
			if c.synced {
				a.sync().assigned(nil)
			}
			if c.leader {
				a, b = b, a
			}
			if c.changed {
				b.req.Protocols[0].Metadata = reading("other")
			}
			b.join()
			want := int32(1)
			if c.rebalance {
				is(t, a.heartbeat(), kerr.RebalanceInProgress)
				a.join().joined(nil)
				want = 2
			}
			j := b.joined(nil)
			equal(t, j.Generation, want)
			equal(t, len(j.Members) == 2, c.leader)
		})
	}
}

func TestASecondJoinReleasesTheFirst(t *testing.T) {
	r := newRig(t)
	a := r.reserved("a").join()
	first := a.joinReply
	a.join()
	take(t, first, kerr.RebalanceInProgress)
	r.pass(initialDelay)
	a.joined(nil)
}

func TestAFullGroupRefusesNewMembers(t *testing.T) {
	r := newRig(t)
	r.cfg.MaxSize = 2
	a, b := r.dynamic("a"), r.static("b")
	r.form(a, b)
	r.dynamic("c").join().joined(kerr.GroupMaxSizeReached)
	r.static("b").join().joined(nil)
	r.expect("Stable", 1, "a", "b")
}

func TestALoweredMaxSizeShedsTheLastToRejoin(t *testing.T) {
	r := newRig(t)
	a, b, c := r.dynamic("a"), r.dynamic("b"), r.dynamic("c")
	r.form(a, b, c)
	r.cfg.MaxSize = 2
	r.failOver()
	is(t, a.heartbeat(), kerr.RebalanceInProgress)
	is(t, a.commit(), nil)
	c.join()
	b.join()
	a.join().joined(kerr.GroupMaxSizeReached)
	r.expect("CompletingRebalance", 2, "b", "c")
}

func TestAGroupKeepsNothingOfARequestsBuffer(t *testing.T) {
	r := newRig(t)
	a := r.dynamic("a").join()
	clear(a.req.Protocols[0].Metadata)
	r.pass(initialDelay)
	a.joined(nil)
	req, buffer := a.syncRequest(), []byte("all")
	req.GroupAssignment = []kmsg.SyncGroupRequestGroupAssignment{{MemberID: a.req.MemberID, MemberAssignment: buffer}}
	a.send(req)
	clear(buffer)
	clear(r.log[len(r.log)-1].Value)
	equal(t, a.assigned(nil), "all")
	m := r.Describe().Members[0]
	equal(t, string(m.ProtocolMetadata), string(reading("a")))
	equal(t, string(m.MemberAssignment), "all")
}
