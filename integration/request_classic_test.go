package integration

import (
	"fmt"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// A wireMember is a member of a classic group, or one to be. Its protocol is not a
// consumer's, since the coordinator must take any.
type wireMember struct {
	w          *wire
	group, id  string
	instance   *string
	generation int32
}

// newClassicMember names a new group, and returns once its coordinator has loaded.
func (w *wire) newClassicMember() *wireMember {
	m := &wireMember{w: w, group: w.newName()}
	w.await("the coordinator", func() string {
		answerTo[*kmsg.FindCoordinatorResponse](w, &kmsg.FindCoordinatorRequest{CoordinatorKey: m.group})
		return m.describe(0)
	}, "Dead [] []")
	return m
}

func (m *wireMember) joinRequest(version int16) *kmsg.JoinGroupRequest {
	return &kmsg.JoinGroupRequest{
		Version: version, Group: m.group, MemberID: m.id, InstanceID: m.instance, SessionTimeoutMillis: 600_000, RebalanceTimeoutMillis: 600_000,
		ProtocolType: "connect", Protocols: []kmsg.JoinGroupRequestProtocol{{Name: "plain", Metadata: []byte("wish")}},
	}
}

func (m *wireMember) join(version int16) string { return m.joinWith(m.joinRequest(version)) }

func (m *wireMember) joinWith(req *kmsg.JoinGroupRequest) string {
	resp := answerTo[*kmsg.JoinGroupResponse](m.w, req)
	if resp.ErrorCode == 0 || resp.ErrorCode == kerr.MemberIDRequired.Code {
		m.id, m.generation = resp.MemberID, resp.Generation
	}
	if resp.ErrorCode != 0 {
		m.w.expect("a refused join's generation and protocol", fmt.Sprint(resp.Generation, resp.Protocol == nil), fmt.Sprint(-1, req.Version >= 7))
		return outcome(resp.ErrorCode, "")
	}
	words := fmt.Sprint(*resp.Protocol, " in ", resp.Generation)
	if resp.LeaderID == m.id {
		words += ", leads " + inWords(resp.Members, func(m kmsg.JoinGroupResponseMember) string { return string(m.ProtocolMetadata) })
	}
	if resp.SkipAssignment {
		words += ", skips"
	}
	return words
}

func (m *wireMember) syncRequest(version int16) *kmsg.SyncGroupRequest {
	return &kmsg.SyncGroupRequest{
		Version: version, Group: m.group, MemberID: m.id, InstanceID: m.instance, Generation: m.generation,
		ProtocolType: new("connect"), Protocol: new("plain"),
		GroupAssignment: []kmsg.SyncGroupRequestGroupAssignment{{MemberID: m.id, MemberAssignment: []byte("task")}},
	}
}

func (m *wireMember) sync(version int16) string { return m.syncWith(m.syncRequest(version)) }

func (m *wireMember) syncWith(req *kmsg.SyncGroupRequest) string {
	resp := answerTo[*kmsg.SyncGroupResponse](m.w, req)
	m.w.expect("a sync names the protocol", fmt.Sprint(resp.Protocol != nil), fmt.Sprint(resp.ErrorCode == 0 && req.Version >= 5))
	return outcome(resp.ErrorCode, string(resp.MemberAssignment))
}

func (m *wireMember) heartbeat(version int16) string {
	return outcome(answerTo[*kmsg.HeartbeatResponse](m.w, &kmsg.HeartbeatRequest{
		Version: version, Group: m.group, MemberID: m.id, InstanceID: m.instance, Generation: m.generation,
	}).ErrorCode, "")
}

func (m *wireMember) leave(version int16, others ...kmsg.LeaveGroupRequestMember) string {
	resp := answerTo[*kmsg.LeaveGroupResponse](m.w, &kmsg.LeaveGroupRequest{
		Version: version, Group: m.group, MemberID: m.id, Members: append(others, kmsg.LeaveGroupRequestMember{MemberID: m.id, InstanceID: m.instance}),
	})
	return outcome(resp.ErrorCode, inWords(resp.Members, func(m kmsg.LeaveGroupResponseMember) string { return outcome(m.ErrorCode, "") }))
}

func (m *wireMember) described(version int16) kmsg.DescribeGroupsResponseGroup {
	return answerTo[*kmsg.DescribeGroupsResponse](m.w, &kmsg.DescribeGroupsRequest{
		Version: version, Groups: []string{m.group}, IncludeAuthorizedOperations: true,
	}).Groups[0]
}

func (m *wireMember) describe(version int16) string {
	g := m.described(version)
	members := inWords(g.Members, func(m kmsg.DescribeGroupsResponseGroupMember) string {
		return strings.TrimSpace(fmt.Sprintf("%s%s %s %s", m.ClientID, m.ClientHost, m.ProtocolMetadata, m.MemberAssignment))
	})
	return outcome(g.ErrorCode, fmt.Sprintf("%s [%s] [%s]", g.State, strings.TrimSpace(g.ProtocolType+" "+g.Protocol), members))
}

// checkClassicLife takes a group from nothing to empty in each version of JoinGroup,
// with the nearest version of the other requests.
func (w *wire) checkClassicLife() {
	for _, version := range w.versions(kmsg.JoinGroup) {
		m, at := w.newClassicMember(), " with JoinGroup "+atVersion(version)
		sync, heartbeat, leave, describe := min(version, 5), min(version, 4), min(version, 5), min(version, 6)
		// Kafka answers a first join before it has committed the group, which it does not describe until then.
		described := func() string { return m.describe(describe) }
		if version >= 4 {
			w.expect("a join without an id"+at, m.join(version), "MEMBER_ID_REQUIRED")
			w.shows("a group that awaits it"+at, described, "Empty [] []")
		}
		w.expect("a join"+at, m.join(version), "plain in 1, leads wish")
		w.shows("the group after it"+at, described, "CompletingRebalance [connect] [wire/127.0.0.1]")
		w.expect("a sync"+at, m.sync(sync), "task")
		w.expect("a heartbeat"+at, m.heartbeat(heartbeat), "ok")
		w.expect("the stable group"+at, m.describe(describe), "Stable [connect plain] [wire/127.0.0.1 wish task]")
		m.generation++
		w.expect("a heartbeat from the future"+at, m.heartbeat(heartbeat), "ILLEGAL_GENERATION")
		w.expect("a leave"+at, m.leave(leave), "ok")
		w.expect("a second leave"+at, m.leave(leave), "UNKNOWN_MEMBER_ID")
		w.expect("the empty group"+at, m.describe(describe), "Empty [connect] []")
	}
}

func (w *wire) checkClassicStaticMembers() {
	first := w.newClassicMember()
	first.instance = new("one")
	second, third := *first, *first
	w.expect("a first join", first.join(9), "plain in 1, leads wish")
	w.expect("a sync", first.sync(5), "task")
	w.expect("a restart in version 8", second.join(8), "plain in 1")
	w.expect("a restart in version 9", third.join(9), "plain in 1, leads wish, skips")
	w.expect("its sync", third.sync(5), "task")
	w.expect("the replaced one's heartbeat", first.heartbeat(4), "FENCED_INSTANCE_ID")
	w.expect("the replaced one's join", second.join(9), "FENCED_INSTANCE_ID")
	w.expect("the instance id", *third.described(4).Members[0].InstanceID, "one")
	w.expect("leaves", third.leave(5,
		kmsg.LeaveGroupRequestMember{MemberID: first.id, InstanceID: first.instance}, kmsg.LeaveGroupRequestMember{InstanceID: first.instance},
	), "FENCED_INSTANCE_ID; ok; UNKNOWN_MEMBER_ID")
}

func (w *wire) checkClassicRefusals() {
	m := w.newClassicMember()
	m.id = "stranger"
	for _, group := range []struct{ id, want string }{{"", "INVALID_GROUP_ID"}, {m.group, "UNKNOWN_MEMBER_ID"}} {
		m.group = group.id
		for what, got := range map[string]string{"join": m.join(9), "sync": m.sync(5), "heartbeat": m.heartbeat(4), "old leave": m.leave(0), "leave": m.leave(5)} {
			w.expect(fmt.Sprintf("a %s for the absent group %q", what, m.group), got, group.want)
		}
	}
	w.expect("an absent group in version 5", m.describe(5), "Dead [] []")
	w.expect("what may be done to it", fmt.Sprintf("%b", m.described(5).AuthorizedOperations), "110101001000")
	w.expect("an absent group in version 6", m.describe(6), "GROUP_ID_NOT_FOUND")
	w.expect("the message", *m.described(6).ErrorMessage, "Group "+m.group+" not found.")

	m.id = ""
	hasty, vague := m.joinRequest(3), m.joinRequest(3)
	hasty.SessionTimeoutMillis, vague.Protocols = 5999, nil
	w.expect("a short session", m.joinWith(hasty), "INVALID_SESSION_TIMEOUT")
	w.expect("no protocols", m.joinWith(vague), "INCONSISTENT_GROUP_PROTOCOL")
	w.shows("the group after that", func() string { return m.describe(6) }, "Empty [] []")
	w.expect("a join", m.join(3), "plain in 1, leads wish")
	unnamed := m.syncRequest(5)
	unnamed.Protocol = nil
	w.expect("a sync that names no protocol", m.syncWith(unnamed), "INCONSISTENT_GROUP_PROTOCOL")
}
