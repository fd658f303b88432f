package main

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
	"golang.org/x/sync/errgroup"

	"github.com/firn/firn/integration/internal/harness"
)

const (
	// These versions name topics and have flexible headers.
	joinVersion, syncVersion, heartbeatVersion = 9, 5, 4
	commitVersion, offsetFetchVersion          = 9, 7

	// sessionMillis is the longest that brokers allow, so no member needs to send
	// heartbeats between its turns.
	sessionMillis = 1_800_000
)

// A committer is the one member of a classic group, and has the first partition of a topic.
type committer struct {
	group, topic string
	id           string
	generation   int32
	offset       int64 // the last that was acknowledged
}

// joinGroups makes so many groups. They sit out the initial delay together.
func joinGroups(t *scope, c *contestant, topic string, groups int) []*committer {
	members, names := make([]*committer, groups), make([]string, groups)
	for i := range members {
		names[i] = fmt.Sprintf("%s-group%04d", topic, i)
		members[i] = &committer{group: names[i], topic: topic}
	}
	harness.Eventually(t, c.name+" has loaded its coordinators", func() error {
		return c.endpoint.Admin().FetchManyOffsets(harness.Context(t), names...).Error()
	})
	t.within(func(t *scope) {
		var all errgroup.Group
		for _, m := range members {
			w := dial(t, c.addr)
			t.must("ask "+c.name+" for a member id", m.join(w, kerr.MemberIDRequired))
			all.Go(func() error { return cmp.Or(m.join(w, nil), m.sync(w)) })
		}
		t.must("join groups on "+c.name, all.Wait())
	})
	return members
}

func (m *committer) join(w *wire, want error) error {
	subscription := kmsg.ConsumerMemberMetadata{Topics: []string{m.topic}}
	resp := &kmsg.JoinGroupResponse{Version: joinVersion}
	err := w.exchange(&kmsg.JoinGroupRequest{
		Version: joinVersion, Group: m.group, MemberID: m.id, SessionTimeoutMillis: sessionMillis, RebalanceTimeoutMillis: sessionMillis,
		ProtocolType: "consumer", Protocols: []kmsg.JoinGroupRequestProtocol{{Name: "range", Metadata: subscription.AppendTo(nil)}},
	}, resp)
	if got := kerr.ErrorForCode(resp.ErrorCode); err == nil && !errors.Is(got, want) {
		err = fmt.Errorf("the join of %s was answered with code %d", m.group, resp.ErrorCode)
	}
	m.id, m.generation = resp.MemberID, resp.Generation
	return err
}

func (m *committer) sync(w *wire) error {
	assignment := kmsg.ConsumerMemberAssignment{Topics: []kmsg.ConsumerMemberAssignmentTopic{{Topic: m.topic, Partitions: []int32{0}}}}
	resp := &kmsg.SyncGroupResponse{Version: syncVersion}
	err := w.exchange(&kmsg.SyncGroupRequest{
		Version: syncVersion, Group: m.group, Generation: m.generation, MemberID: m.id, ProtocolType: new("consumer"), Protocol: new("range"),
		GroupAssignment: []kmsg.SyncGroupRequestGroupAssignment{{MemberID: m.id, MemberAssignment: assignment.AppendTo(nil)}},
	}, resp)
	return cmp.Or(err, kerr.ErrorForCode(resp.ErrorCode))
}

func (m *committer) heartbeat(w *wire) error {
	resp := &kmsg.HeartbeatResponse{Version: heartbeatVersion}
	err := w.exchange(&kmsg.HeartbeatRequest{Version: heartbeatVersion, Group: m.group, Generation: m.generation, MemberID: m.id}, resp)
	return cmp.Or(err, kerr.ErrorForCode(resp.ErrorCode))
}

// commit commits one offset after another, at least once, each when the last has been
// acknowledged. The request is encoded once, and only its offset changes.
func (m *committer) commit(w *wire, until time.Time) (commits int64, err error) {
	const marker = 0x7f01_7f02_7f03_7f04
	frame := encode(&kmsg.OffsetCommitRequest{
		Version: commitVersion, Group: m.group, Generation: m.generation, MemberID: m.id,
		Topics: []kmsg.OffsetCommitRequestTopic{{
			Topic: m.topic, Partitions: []kmsg.OffsetCommitRequestTopicPartition{{Offset: marker, LeaderEpoch: -1, Metadata: new("")}},
		}},
	})
	before, _, _ := bytes.Cut(frame, binary.BigEndian.AppendUint64(nil, marker))
	offset := frame[len(before):]

	for resp := (&kmsg.OffsetCommitResponse{Version: commitVersion}); commits == 0 || time.Now().Before(until); commits++ {
		binary.BigEndian.PutUint64(offset, uint64(m.offset+1))
		if _, err := w.Write(frame); err != nil {
			return commits, err
		}
		if err := w.receive(resp); err != nil {
			return commits, err
		}
		if len(resp.Topics) != 1 || len(resp.Topics[0].Partitions) != 1 {
			return commits, errShape
		}
		if err := kerr.ErrorForCode(resp.Topics[0].Partitions[0].ErrorCode); err != nil {
			return commits, err
		}
		m.offset++
	}
	return commits, nil
}

func (m *committer) checkCommitted(w *wire) error {
	resp := &kmsg.OffsetFetchResponse{Version: offsetFetchVersion}
	err := w.exchange(&kmsg.OffsetFetchRequest{Version: offsetFetchVersion, Group: m.group}, resp)
	if err := cmp.Or(err, kerr.ErrorForCode(resp.ErrorCode)); err != nil {
		return err
	}
	if len(resp.Topics) != 1 || len(resp.Topics[0].Partitions) != 1 {
		return errShape
	}
	if got := resp.Topics[0].Partitions[0].Offset; got != m.offset {
		return fmt.Errorf("%s has offset %d, and %d was acknowledged", m.group, got, m.offset)
	}
	return nil
}
