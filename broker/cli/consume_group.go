package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"os/signal"
	"slices"
	"syscall"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
)

// membership is a consumer's place in a group. The group cannot take a partition
// away between a poll and the commit of what that printed.
type membership struct {
	*groupReport // as it was before the consumer joined

	// passed holds each partition's last record that is printed and not yet committed.
	passed map[int32]*kgo.Record
	// lost holds, by partition, why the last commit failed.
	lost map[int32]error

	moved    time.Time // when the group last got further
	unjoined time.Time // since when it has failed to join; zero once the coordinator answers
}

// findGroup takes a group that does not exist for an empty one.
func (c *client) findGroup(ctx context.Context, id string) (*membership, error) {
	g, err := c.group(ctx, id)
	if err != nil {
		return nil, err
	}
	if g == nil {
		g = &groupReport{id: id}
	}
	return &membership{groupReport: g, passed: map[int32]*kgo.Record{}, lost: map[int32]error{}, moved: time.Now()}, nil
}

// resume applies a partition's committed offset to those that it holds.
func (m *membership) resume(p partitionID, b bounds) (bounds, error) {
	offset, committed := m.committed[p]
	if !committed {
		return b, nil
	}
	if offset < b.start || offset > b.end {
		return b, fmt.Errorf("group %q has committed offset %d, which is not between %d and %d; move it with 'firn group reset'", m.id, offset, b.start, b.end)
	}
	b.start = offset
	return b, nil
}

// options keep a group to its protocol, and offer every assignor that its other
// members may have.
func (m *membership) options(topic string) []kgo.Opt {
	opts := []kgo.Opt{
		kgo.ConsumerGroup(m.id), kgo.ConsumeTopics(topic), kgo.DisableAutoCommit(), kgo.BlockRebalanceOnPoll(),
		kgo.Balancers(kgo.RangeBalancer(), kgo.RoundRobinBalancer(), kgo.StickyBalancer(), kgo.CooperativeStickyBalancer()),
	}
	if m.protocol != consumerProtocol {
		return opts
	}
	balancer := kgo.StickyBalancer() // for which the client asks for the uniform assignor
	if m.assignor == "range" {
		balancer = kgo.RangeBalancer()
	}
	return append(opts, kgo.ServerSideBalancer(), kgo.Balancers(balancer))
}

// runInGroup is run, and then leaves the group, so that its partitions need not
// wait for a session to time out.
func (f *feed) runInGroup(ctx context.Context) error {
	// A reader such as head must fail the write, and not end the process.
	brokenPipe := make(chan os.Signal, 1)
	signal.Notify(brokenPipe, syscall.SIGPIPE)
	defer signal.Stop(brokenPipe)

	err := f.run(ctx)
	f.fetcher.AllowRebalance()
	_ = f.client.promptly(context.WithoutCancel(ctx), f.fetcher.LeaveGroupContext) // or else the session does time out
	if lost := slices.Sorted(maps.Keys(f.member.lost)); len(lost) > 0 {
		return errors.Join(err, fmt.Errorf("the group may read again what was printed from %s, since a commit failed: %w",
			count(len(lost), "partition"), f.member.lost[lost[0]]))
	}
	return err
}

// commit follows a flush. An interrupt does not cut it short.
func (f *feed) commit(ctx context.Context) {
	m := f.member
	defer f.fetcher.AllowRebalance()
	if len(m.passed) == 0 {
		return
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), f.client.timeout)
	defer cancel()
	err := retry(ctx, func(err error) bool { return !refused(err) }, func() error {
		return f.fetcher.CommitRecords(ctx, slices.Collect(maps.Values(m.passed))...)
	})
	for index := range m.passed {
		if m.lost[index] = err; err == nil {
			delete(m.lost, index)
		}
	}
	if err != nil {
		f.warn("A commit failed, so the group may read some records again: " + printable(err.Error()))
	}
	clear(m.passed)
	m.moved, m.unjoined = time.Now(), time.Time{}
}

// refused reports whether a broker has answered with an error that will not pass.
func refused(err error) bool {
	code, ok := errors.AsType[*kerr.Error](err)
	return ok && !code.Retriable
}

// checkSession fails if the consumer cannot be a member, and otherwise leaves it to
// the client to join again.
func (f *feed) checkSession(err error) error {
	m := f.member
	expelled := errors.Is(err, kerr.UnknownMemberID) || errors.Is(err, kerr.IllegalGeneration) ||
		errors.Is(err, kerr.FencedMemberEpoch) || errors.Is(err, kerr.StaleMemberEpoch) || errors.Is(err, kerr.RebalanceInProgress)
	m.unjoined = cmp.Or(m.unjoined, time.Now())
	if refused(err) && !expelled || f.untilEnd && time.Since(m.unjoined) >= f.client.timeout {
		return fmt.Errorf("cannot join group %q: %w\nSee 'firn group describe'", m.id, err)
	}
	f.warn("The group's coordinator has dropped this consumer, or does not answer; joining again.")
	return nil
}

// followGroup takes in how far the other members have got.
func (f *feed) followGroup(ctx context.Context, topic kadm.TopicDetail) {
	m := f.member
	committed, err := f.client.admin.FetchOffsets(ctx, m.id)
	if err == nil {
		m.unjoined = time.Time{}
	}
	committed.Each(func(o kadm.OffsetResponse) {
		if b, reading := f.unread[o.Partition]; reading && o.Topic == f.topic.Topic && o.Err == nil && o.At > b.start {
			f.reach(o.Partition, o.At)
			m.moved = time.Now()
		}
	})
	f.passUnprintable(ctx, topic)
	if f.behind() && time.Since(m.moved) >= f.client.timeout {
		f.warn("Still waiting for records that the group has yet to read. 'firn group describe' shows whose they are.")
	}
}
