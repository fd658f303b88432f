package api

import (
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/firn/firn/broker/internal/meta"
	"github.com/firn/firn/protocol"
)

// hints names the leaders of the partitions that one answer refuses, so that the
// client turns to them at once, without a pause or a request for metadata.
type hints struct {
	view
	brokers []kmsg.FetchResponseBroker // of the leaders named so far
}

// newHints reads the mirror, which learns of a new leader before the partitions do.
func (h *Handler) newHints(listener string) *hints {
	return &hints{view: h.view(h.cluster.Image(), listener)}
}

// misdirected reports whether a request failed for its client's idea of the leader.
func misdirected(code int16) bool {
	return code == kerr.NotLeaderForPartition.Code || code == kerr.FencedLeaderEpoch.Code
}

// leader returns whom to ask instead, or nil if the client can reach nobody.
// A topic goes by name if it has one.
func (h *hints) leader(name string, id meta.TopicID, index int32) *protocol.Leader {
	t := h.image.Topic(name)
	if name == "" {
		t = h.image.TopicByID(id)
	}
	p := t.Partition(index)
	if p == nil || h.isolated {
		return nil
	}
	leader := h.leaderOf(p)
	// A broker that has just refused may be about to lead, or be cut off and
	// deposed. A client that it sent to itself would ask again without a pause.
	if leader == meta.NoBroker || leader == h.self {
		return nil
	}
	if !slices.ContainsFunc(h.brokers, func(b kmsg.FetchResponseBroker) bool { return b.NodeID == leader }) {
		b := h.image.Broker(leader)
		at := b.Endpoints[h.listener]
		h.brokers = append(h.brokers, kmsg.FetchResponseBroker{NodeID: leader, Host: at.Host, Port: at.Port, Rack: rack(b)})
	}
	return &protocol.Leader{ID: leader, Epoch: p.Epoch}
}

// The first versions that carry hints.
const (
	produceHints = 10
	fetchHints   = 16
)

func (h *hints) addToFetch(resp *protocol.FetchResponse) {
	for _, t := range resp.Topics {
		for i := range t.Partitions {
			if p := &t.Partitions[i]; misdirected(p.ErrorCode) {
				p.Leader = h.leader(t.Name, t.ID, p.Index)
			}
		}
	}
	resp.Brokers = h.brokers
}

func (h *hints) addToProduce(resp *kmsg.ProduceResponse) {
	for _, t := range resp.Topics {
		for i := range t.Partitions {
			p := &t.Partitions[i]
			if !misdirected(p.ErrorCode) {
				continue
			}
			if leader := h.leader(t.Topic, t.TopicID, p.Partition); leader != nil {
				p.CurrentLeader.LeaderID, p.CurrentLeader.LeaderEpoch = leader.ID, leader.Epoch
			}
		}
	}
	for _, b := range h.brokers {
		resp.Brokers = append(resp.Brokers, kmsg.ProduceResponseBroker(b))
	}
}
