package txn

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
	"golang.org/x/sync/errgroup"

	"github.com/firn/firn/broker/internal/group"
	"github.com/firn/firn/broker/internal/meta"
	"github.com/firn/firn/broker/internal/replica"
	"github.com/firn/firn/protocol"
	"github.com/firn/firn/protocol/record"
)

const (
	markersVersion = 2
	// maxOffsetMarks bounds the markers of one call that wait for the group coordinator at once.
	maxOffsetMarks = 16

	// The pause between two rounds of markers doubles from the first to the longest. A
	// change in the cluster cuts it short.
	firstPause   = 5 * time.Millisecond
	longestPause = 500 * time.Millisecond
	// overdue is when a decision that is still not complete is logged.
	overdue = 30 * time.Second
)

// deliver sends a marker to the partitions' leaders, whoever they come to be.
func (c *Coordinator) deliver(ctx context.Context, m record.Marker, left []Partition) bool {
	warnAt := time.Now().Add(overdue)
	for pause := firstPause; ; pause = min(2*pause, longestPause) {
		var cause error
		if left, cause = c.round(ctx, m, left); len(left) == 0 {
			return true
		}
		if !warnAt.IsZero() && time.Now().After(warnAt) {
			warnAt = time.Time{}
			c.Logger.Warn("a transaction waits for a partition to take its marker",
				"producer_id", m.ProducerID, "topic", left[0].Topic, "partition", left[0].Index, "error", cause)
		}
		_, changed := c.Terms()
		select {
		case <-changed:
		case <-time.After(pause):
		case <-ctx.Done():
			return false
		}
	}
}

// round asks each leader once. It returns the partitions that still lack the marker, and
// why the first does.
func (c *Coordinator) round(ctx context.Context, m record.Marker, partitions []Partition) (left []Partition, cause error) {
	ctx, cancel := context.WithTimeout(ctx, peerTimeout) // By then a silent leader may have a successor.
	defer cancel()
	im := c.Replicas.Image()
	if slices.ContainsFunc(partitions, func(p Partition) bool { return im.Topic(p.Topic).Partition(p.Index) == nil }) {
		// A deleted topic needs no marker, but its successor of the same name may.
		if im, cause = c.CurrentImage(ctx); cause != nil {
			return partitions, cause
		}
	}
	m.Sent = record.Sending{Revision: im.Revision, Number: c.rounds.Add(1)}
	byLeader := map[int32][]Partition{}
	for _, p := range partitions {
		if state := im.Topic(p.Topic).Partition(p.Index); state != nil {
			byLeader[state.Leader.ID] = append(byLeader[state.Leader.ID], p)
		}
	}
	var mu sync.Mutex
	var sending sync.WaitGroup
	for leader, some := range byLeader {
		sending.Go(func() {
			errs := c.send(ctx, im.Broker(leader), m, some)
			mu.Lock()
			defer mu.Unlock()
			for i, err := range errs {
				// A later epoch can have begun there only after this transaction had ended.
				if err != nil && !errors.Is(err, kerr.InvalidProducerEpoch) {
					if left = append(left, some[i]); cause == nil {
						cause = err
					}
				}
			}
		})
	}
	sending.Wait()
	return left, cause
}

func (c *Coordinator) send(ctx context.Context, to *meta.Broker, m record.Marker, partitions []Partition) []error {
	switch {
	case to == nil:
		return fill(make([]error, len(partitions)), kerr.LeaderNotAvailable)
	case to.ID == c.Settings.NodeID:
		return c.Mark(ctx, m, partitions)
	}
	marker := kmsg.WriteTxnMarkersRequestMarker{
		ProducerID: m.ProducerID, ProducerEpoch: m.ProducerEpoch, Committed: m.Commit, CoordinatorEpoch: m.CoordinatorEpoch,
	}
	if m.Bumped {
		marker.TransactionVersion = bumpingVersion
	} else {
		protocol.SetSending(&marker, m.Sent)
	}
	ByTopic(partitions, func(topic string, indexes []int32) {
		marker.Topics = append(marker.Topics, kmsg.WriteTxnMarkersRequestMarkerTopic{Topic: topic, Partitions: indexes})
	})
	var resp kmsg.WriteTxnMarkersResponse
	err := c.markers.Do(ctx, to, &kmsg.WriteTxnMarkersRequest{Version: markersVersion, Markers: []kmsg.WriteTxnMarkersRequestMarker{marker}}, &resp)
	codes := map[Partition]int16{}
	for _, answer := range resp.Markers {
		for _, t := range answer.Topics {
			for _, p := range t.Partitions {
				codes[Partition{t.Topic, p.Partition}] = p.ErrorCode
			}
		}
	}
	return outcomes(partitions, codes, err)
}

// outcomes returns what another broker has said of each partition, or else failure.
func outcomes(partitions []Partition, codes map[Partition]int16, failure error) []error {
	errs := make([]error, len(partitions))
	for i, p := range partitions {
		switch code, answered := codes[p]; {
		case failure != nil:
			errs[i] = meta.Refuse(kerr.NetworkException, "%v", failure)
		case !answered:
			errs[i] = kerr.NetworkException
		default:
			errs[i] = kerr.ErrorForCode(code)
		}
	}
	return errs
}

// Mark writes a marker to partitions that this broker leads, and returns an outcome for
// each. That is nil once the marker is committed.
func (c *Coordinator) Mark(ctx context.Context, m record.Marker, partitions []Partition) []error {
	ctx, cancel := context.WithTimeout(ctx, commitTimeout)
	defer cancel()
	type wait struct {
		at   int
		term replica.Term
		end  int64
	}
	errs, waits := make([]error, len(partitions)), make([]wait, 0, len(partitions))
	var offsets errgroup.Group
	offsets.SetLimit(maxOffsetMarks)
	for i, p := range partitions {
		term, err := c.term(p)
		switch {
		case err != nil:
		case !m.Bumped && m.Sent.Revision > 0 && !term.BeganBy(m.Sent.Revision):
			// Another leader may have taken a later copy, and the log does not say which.
			err = kerr.NotLeaderForPartition
		case p.Topic == Topic:
			err = kerr.InvalidTopicException
		case p.Topic == group.Topic:
			offsets.Go(func() error {
				errs[i] = asLeaderError(c.Groups.Mark(ctx, p.Index, m))
				return nil
			})
			continue
		default:
			end, committed, refusal := term.AppendMarker(m)
			if err = refusal; err == nil && !committed {
				waits = append(waits, wait{i, term, end})
			}
		}
		errs[i] = err
	}
	for _, w := range waits {
		errs[w.at] = w.term.Await(ctx, w.end)
	}
	_ = offsets.Wait() // Each has its own place in errs.
	return errs
}

func (c *Coordinator) term(p Partition) (replica.Term, error) {
	partition, err := c.Replicas.Partition(p.Topic, p.Index)
	if err != nil {
		return replica.Term{}, err
	}
	return partition.Term()
}

// asLeaderError puts the group coordinator's errors in the terms of a partition.
func asLeaderError(err error) error {
	if errors.Is(err, kerr.NotCoordinator) || errors.Is(err, kerr.CoordinatorNotAvailable) || errors.Is(err, kerr.CoordinatorLoadInProgress) {
		return kerr.NotLeaderForPartition
	}
	return err
}
