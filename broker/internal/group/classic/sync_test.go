package classic

import (
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// completingGroup returns a group whose leader, a, has yet to bring the assignment.
func completingGroup(t *testing.T) (r *rig, a, b, c *actor) {
	r = newRig(t)
	a, b, c = r.dynamic("a").join(), r.static("b").join(), r.dynamic("c").join()
	r.pass(2 * initialDelay)
	for _, m := range []*actor{a, b, c} {
		m.joined(nil)
	}
	return r, a, b, c
}

func TestSyncsWaitForTheLeadersAssignment(t *testing.T) {
	r, a, b, c := completingGroup(t)
	first := b.sync(b, c).syncReply
	waits(t, b.sync().syncReply)
	take(t, first, kerr.RebalanceInProgress)
	equal(t, a.sync(b, c).assigned(nil), "")
	equal(t, b.assigned(nil), "b")
	equal(t, c.sync().assigned(nil), "c")
	equal(t, a.sync(a).assigned(nil), "") // The first assignment stands.
	r.expect("Stable", 1, "a", "b", "c")
}

func TestASyncMustMatchTheGeneration(t *testing.T) {
	for name, c := range map[string]struct {
		change func(*kmsg.SyncGroupRequest)
		want   error
	}{
		"member":     {func(req *kmsg.SyncGroupRequest) { req.MemberID = "x" }, kerr.UnknownMemberID},
		"instance":   {func(req *kmsg.SyncGroupRequest) { req.InstanceID = new("b") }, kerr.FencedInstanceID},
		"generation": {func(req *kmsg.SyncGroupRequest) { req.Generation++ }, kerr.IllegalGeneration},
		"type":       {func(req *kmsg.SyncGroupRequest) { req.ProtocolType = new("connect") }, kerr.InconsistentGroupProtocol},
		"protocol":   {func(req *kmsg.SyncGroupRequest) { req.Protocol = new("sticky") }, kerr.InconsistentGroupProtocol},
		"all match":  {func(req *kmsg.SyncGroupRequest) { req.ProtocolType, req.Protocol = new("consumer"), new("range") }, nil},
	} {
		t.Run(name, func(t *testing.T) {
			r, a, _, _ := completingGroup(t)
			req := a.syncRequest()
			c.change(req)
			a.send(req).assigned(c.want)
			equal(t, r.State() == "Stable", c.want == nil)
		})
	}
}

func TestARebalanceFailsTheSyncs(t *testing.T) {
	_, a, b, c := completingGroup(t)
	b.sync()
	c.sync()
	is(t, c.leave(), nil)
	c.assigned(kerr.UnknownMemberID)
	b.assigned(kerr.RebalanceInProgress)
	a.sync(a, b, c).assigned(kerr.RebalanceInProgress)
}

func TestNobodyGetsAnAssignmentThatIsNotWritten(t *testing.T) {
	r, a, b, c := completingGroup(t)
	b.sync()
	r.refusing = true
	a.sync(a, b, c).assigned(errRefused)
	b.assigned(errRefused)
	waits(t, c.sync().syncReply)
	is(t, a.commit(), kerr.RebalanceInProgress)

	r.refusing = false
	equal(t, len(a.join().joined(nil).Members), 3)
	a.sync(b).assigned(nil)
	equal(t, c.assigned(nil), "")
	equal(t, b.sync().assigned(nil), "b")
}

func TestAGenerationLeftWithoutAnAssignmentEnds(t *testing.T) {
	r, a, b, c := completingGroup(t)
	b.sync()
	c.sync()
	r.refusing = true
	a.sync(a, b, c)
	r.refusing = false
	r.passAlive(rebalanceTimeout, a, b, c)
	r.expect("PreparingRebalance", 1, "a", "b", "c")
}

func TestAMemberThatNeverSyncsIsRemovedDespiteItsHeartbeats(t *testing.T) {
	t.Run("the leader", func(t *testing.T) {
		r, a, b, c := completingGroup(t)
		b.sync()
		c.sync()
		r.passAlive(rebalanceTimeout-1, a)
		waits(t, b.syncReply)
		r.pass(1)
		b.assigned(kerr.RebalanceInProgress)
		r.expect("PreparingRebalance", 1, "b", "c")
	})
	t.Run("a follower", func(t *testing.T) {
		r, a, b, c := completingGroup(t)
		a.sync(a, b, c)
		c.sync()
		r.passAlive(rebalanceTimeout, a, b, c)
		r.expect("PreparingRebalance", 1, "a", "c")
	})
}
