package fetch

import (
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/firn/firn/broker/internal/auth"
	"github.com/firn/firn/broker/internal/auth/acl"
	"github.com/firn/firn/broker/internal/meta"
)

const (
	reader  auth.Principal = "User:reader"
	billing auth.Principal = "User:billing"
	home                   = "10.0.0.1"

	denied = "[0!TOPIC_AUTHORIZATION_FAILED]"
)

var (
	mayRead      = allowing(kmsg.ACLOperationRead, kmsg.ACLResourceTypeTopic, topic)
	mayReplicate = allowing(kmsg.ACLOperationClusterAction, kmsg.ACLResourceTypeCluster, meta.ClusterResource)
)

// allowing is an ACL for everyone at home.
func allowing(op kmsg.ACLOperation, kind kmsg.ACLResourceType, name string) meta.ACL {
	return meta.ACL{
		Resource: kind, Pattern: kmsg.ACLResourcePatternTypeLiteral, Name: name,
		Principal: "User:*", Host: home, Operation: op, Permission: kmsg.ACLPermissionTypeAllow,
	}
}

func (r *rig) grant(a meta.ACL)  { r.commit(r.store.Image.AddACLs([]meta.ACL{a})) }
func (r *rig) revoke(a meta.ACL) { r.commit(r.store.Image.RemoveACLs([]meta.ACL{a})) }

// guarded is run with an authorizer. Fetches come from reader at home until login says otherwise.
func guarded(t *testing.T, partitions int, test func(t *testing.T, r *rig, login func(auth.Principal, string))) {
	t.Helper()
	run(t, roomy, partitions, func(t *testing.T, r *rig) {
		judge := acl.New(acl.Config{Image: r.Image})
		login := func(p auth.Principal, host string) { r.caller = Caller{Principal: p, Access: judge.Client(p, host)} }
		login(reader, home)
		test(t, r, login)
	})
}

func TestATopicIsReadOnlyWithItsACL(t *testing.T) {
	guarded(t, 1, func(t *testing.T, r *rig, _ func(auth.Principal, string)) {
		r.parts[0].add(10)
		r.grant(mayReplicate)
		expect(t, r.fetch(request(at{0, 0})), denied, 0)
		expect(t, r.fetch(byID(request(at{0, 0}), topicID)), denied, 0)
		expect(t, r.fetch(request(at{7, 0})), "[7!TOPIC_AUTHORIZATION_FAILED]", 0) // and not that it is missing
		expect(t, r.fetch(byID(request(at{0, 0}), meta.TopicID{2})), "[0!UNKNOWN_TOPIC_ID]", 0)
		equal(t, "reads", r.takeReads(), 0)

		r.grant(mayRead)
		expect(t, r.fetch(byID(request(at{0, 0}), topicID)), "[0:10]", 0)
		both := request(at{0, 0})
		both.Topics = append(both.Topics, kmsg.FetchRequestTopic{Topic: "other", Partitions: both.Topics[0].Partitions})
		expect(t, r.fetch(both), "[0:10 0!TOPIC_AUTHORIZATION_FAILED]", 0)
	})
}

// Fetches that keep no session hand theirs on, whoever sends the next.
func TestAFetchInheritsNothingFromTheOneBefore(t *testing.T) {
	guarded(t, 2, func(t *testing.T, r *rig, login func(auth.Principal, string)) {
		r.parts[0].add(10)
		r.grant(mayRead)
		for range 10 { // since a pool may forget
			login(reader, home)
			expect(t, r.fetch(request(at{0, 0}, at{1, 0})), "[0:10 1:0]", 0)
			expect(t, r.fetch(request(at{1, 0})), "[1:0]", maxWait)
			login(billing, "10.0.0.2")
			expect(t, r.fetch(request(at{0, 0})), denied, 0)
		}
	})
}

func TestASessionFollowsTheACLsEvenForAnIdlePartition(t *testing.T) {
	guarded(t, 1, func(t *testing.T, r *rig, login func(auth.Principal, string)) {
		r.grant(mayRead)
		id := r.open(at{0, 0})
		r.grant(mayReplicate)
		expect(t, r.fetch(inSession(id, 1)), "[]", maxWait)

		r.revoke(mayRead)
		expect(t, r.fetch(inSession(id, 2)), denied, 0)
		expect(t, r.fetch(inSession(id, 3)), denied, 0)
		r.grant(mayRead)
		expect(t, r.fetch(inSession(id, 4)), "[0:0]", maxWait)

		login(reader, "10.0.0.2")
		expect(t, r.fetch(inSession(id, 5)), denied, 0)
	})
}

func TestALongPollGetsNothingThatCameAfterItsACLWent(t *testing.T) {
	guarded(t, 1, func(t *testing.T, r *rig, _ func(auth.Principal, string)) {
		r.grant(mayRead)
		done := r.start(request(at{0, 0}))
		r.revoke(mayRead)
		r.parts[0].add(10)
		expect(t, <-done, denied, 0)
	})
}

func TestASessionIsItsOwnersAlone(t *testing.T) {
	guarded(t, 1, func(t *testing.T, r *rig, login func(auth.Principal, string)) {
		r.grant(mayRead)
		id := r.open(at{0, 0})

		login(billing, home)
		refused(t, r.fetch(inSession(id, 1)), kerr.FetchSessionIDNotFound)
		refused(t, r.fetch(inSession(id, 9)), kerr.FetchSessionIDNotFound)
		r.fetch(inSession(id, epochNone))

		login(reader, home)
		equal(t, "the session", r.fetch(inSession(id, 1)).SessionID, id)
	})
}

func TestEveryWayToClaimToBeAReplicaNeedsClusterAction(t *testing.T) {
	claims := map[string]func(*kmsg.FetchRequest){
		"by name":         func(req *kmsg.FetchRequest) { req.Version, req.ReplicaID = 4, 0 },
		"by id":           func(req *kmsg.FetchRequest) { byID(req, topicID).ReplicaID = 2 },
		"with a process":  func(req *kmsg.FetchRequest) { asFollower(req) },
		"with no process": func(req *kmsg.FetchRequest) { asFollower(req).ReplicaState.Epoch = -1 },
	}
	for name, claim := range claims {
		t.Run(name, func(t *testing.T) {
			guarded(t, 1, func(t *testing.T, r *rig, _ func(auth.Principal, string)) {
				r.parts[0].add(10)
				req := request(at{0, 0})
				claim(req)
				r.grant(mayRead)
				expect(t, r.fetch(req), denied, 0)
				equal(t, "reads", r.takeReads(), 0)
				equal(t, "it replicates", Replicates(r.caller.Access, req), false)

				r.revoke(mayRead)
				r.grant(mayReplicate)
				expect(t, r.fetch(req), "[0:10]", 0)
				equal(t, "it replicates", Replicates(r.caller.Access, req), name == "with a process")
			})
		})
	}
}

func TestAFollowersSessionLastsOnlyAsLongAsItsRight(t *testing.T) {
	guarded(t, 1, func(t *testing.T, r *rig, _ func(auth.Principal, string)) {
		r.parts[0].add(10)
		r.grant(mayRead)
		equal(t, "a pretender's session", r.fetch(asFollower(inSession(0, epochOpen, at{0, 0}))).SessionID, 0)
		consumers := r.fetch(byID(inSession(0, epochOpen, at{0, 0}), topicID)).SessionID

		r.grant(mayReplicate)
		id := r.fetch(asFollower(inSession(0, epochOpen, at{0, 0}))).SessionID
		refused(t, r.fetch(asFollower(inSession(consumers, 1))), kerr.FetchSessionIDNotFound)
		r.revoke(mayReplicate)
		refused(t, r.fetch(byID(inSession(id, 1), topicID)), kerr.FetchSessionIDNotFound)
		expect(t, r.fetch(asFollower(inSession(id, 1))), denied, 0)
	})
}

func TestTheChecksOfAFetchAllocateNothing(t *testing.T) {
	const partitions = maxSpareEntries + 1 // Under -race a pool drops what it is given at random.
	guarded(t, partitions, func(t *testing.T, r *rig, _ func(auth.Principal, string)) {
		r.grant(mayRead)
		req := byID(request(fromStart(partitions)...), topicID)
		req.MaxWaitMillis = 0
		allocations := func() float64 { return testing.AllocsPerRun(100, func() { r.fetch(req) }) }
		checked := allocations()
		r.caller = Caller{}
		equal(t, "allocations", checked, allocations())
	})
}
