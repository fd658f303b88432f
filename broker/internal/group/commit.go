package group

import (
	"context"
	"errors"
	"math"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/firn/firn/broker/internal/coordinator"
	"github.com/firn/firn/broker/internal/group/consumer"
)

const (
	// Default stands for the broker's retention, and for its clock.
	Default = -1

	// commitNamesMissingGroup is the first version of OffsetCommit with GROUP_ID_NOT_FOUND.
	commitNamesMissingGroup = 9
	// txnCommitNamesCauses is the first of TxnOffsetCommit with that and STALE_MEMBER_EPOCH.
	txnCommitNamesCauses = 6
)

// Commit is a request to store offsets.
type Commit struct {
	Group      string
	MemberID   string
	InstanceID *string
	// Generation is negative for a client that is no member.
	Generation int32
	Version    int16 // of the request
	// RetentionMillis, and each offset's Committed, may be Default.
	RetentionMillis int64
	Offsets         []Offset
	// Transaction is set for a TxnOffsetCommit, whose offsets count once that commits.
	Transaction *coordinator.Transaction
}

// Commit stores all the offsets, or none.
func (c *Coordinator) Commit(ctx context.Context, req Commit) error {
	_, err := call(ctx, c, req.Group, func(m *machine, s *coordinator.Step) (struct{}, error) {
		return struct{}{}, m.commit(s, req)
	})
	switch {
	case errors.Is(err, kerr.MessageTooLarge):
		return kerr.InvalidCommitOffsetSize
	case req.Transaction != nil && req.Version < txnCommitNamesCauses && (errors.Is(err, kerr.StaleMemberEpoch) || errors.Is(err, kerr.GroupIDNotFound)):
		return kerr.IllegalGeneration
	}
	return err
}

func (m *machine) commit(s *coordinator.Step, req Commit) error {
	if err := m.checkCommit(s, req); err != nil {
		return err
	}
	if members, ok := membersOf[*consumer.Group](m, req.Group); ok {
		for _, o := range req.Offsets {
			if err := members.CheckCommitOf(req.MemberID, req.Generation, o.TopicID, o.Index); err != nil {
				return err
			}
		}
	}
	now, bytes := s.Now.UnixMilli(), 0
	records := make([]coordinator.Record, len(req.Offsets))
	for i, o := range req.Offsets {
		if bytes > maxStepBytes {
			return kerr.InvalidCommitOffsetSize
		}
		if o.Committed == Default {
			o.Committed = now
		}
		if req.RetentionMillis != Default {
			o.Expires = max(now+min(req.RetentionMillis, math.MaxInt64-now), 1)
		}
		records[i] = o.record(req.Group)
		bytes += size(records[i])
	}
	if s.Write(records...); req.Transaction != nil {
		s.Within(*req.Transaction)
	}
	return nil
}

func (m *machine) checkCommit(s *coordinator.Step, req Commit) error {
	switch g := m.find(req.Group); {
	case req.Transaction != nil && req.Generation == -1 && req.MemberID == "" && req.InstanceID == nil:
		return nil // Such a producer relies on its transactional id alone to be fenced.
	case req.Transaction != nil && g != nil && g.members.kind != nil:
		return g.members.CheckTxnCommit(req.MemberID, req.InstanceID, req.Generation)
	case g != nil && g.members.kind != nil:
		return g.members.CheckCommit(s, req.MemberID, req.InstanceID, req.Generation, req.Version)
	case req.Generation < 0:
		return nil
	case g != nil:
		return kerr.UnknownMemberID
	case req.Version >= commitNamesMissingGroup, req.Transaction != nil:
		return kerr.GroupIDNotFound
	default:
		return kerr.IllegalGeneration
	}
}
