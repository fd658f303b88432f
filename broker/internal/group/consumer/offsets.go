package consumer

import (
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/firn/firn/broker/internal/coordinator"
)

// firstCommitVersion is the first OffsetCommit whose clients know STALE_MEMBER_EPOCH.
const firstCommitVersion = 9

// CheckCommit says whether the sender may commit at all. Each partition must then
// pass CheckCommitOf. A group with no members takes commits from outside.
func (g *Group) CheckCommit(_ *coordinator.Step, memberID string, _ *string, epoch int32, version int16) error {
	switch m := g.members[memberID]; {
	case epoch < 0 && g.Empty():
		return nil
	case m == nil:
		return kerr.UnknownMemberID
	case version < firstCommitVersion:
		return kerr.UnsupportedVersion
	case epoch > m.epoch:
		return kerr.StaleMemberEpoch
	}
	return nil
}

// CheckTxnCommit is CheckCommit for a producer that names a member.
func (g *Group) CheckTxnCommit(memberID string, instanceID *string, epoch int32) error {
	return g.CheckCommit(nil, memberID, instanceID, epoch, firstCommitVersion)
}

// CheckCommitOf takes an epoch that a heartbeat has overtaken only if the member has
// held the partition ever since, so that nobody else can have committed for it.
func (g *Group) CheckCommitOf(memberID string, epoch int32, topic [16]byte, index int32) error {
	m := g.members[memberID]
	if m == nil || epoch == m.epoch {
		return nil
	}
	for _, held := range []grants{m.assigned, m.revoking} {
		if since, ok := held[partition{Topic: topic, Index: index}]; ok && since <= epoch {
			return nil
		}
	}
	return kerr.StaleMemberEpoch
}

// CheckFetch says whether the sender may read the offsets. Whoever does not claim to
// be a member may.
func (g *Group) CheckFetch(memberID *string, epoch int32) error {
	switch m := g.members[orEmpty(memberID)]; {
	case memberID == nil && epoch < 0:
		return nil
	case m == nil:
		return kerr.UnknownMemberID
	case epoch != m.epoch:
		return kerr.StaleMemberEpoch
	}
	return nil
}

// Subscribes reports whether a member names the topic, or has a pattern that matched it.
func (g *Group) Subscribes(topic string) bool {
	if g.subscribed == nil {
		g.subscribed = map[string]bool{}
		seen := map[subscription]bool{}
		for _, m := range g.members {
			if !seen[m.subscription] {
				seen[m.subscription] = true
				for _, name := range m.names() {
					g.subscribed[name] = true
				}
			}
		}
	}
	for _, p := range g.patterns {
		if _, found := slices.BinarySearch(p.matches, topic); found {
			return true
		}
	}
	return g.subscribed[topic]
}
