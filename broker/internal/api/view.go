package api

import (
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/firn/firn/broker/internal/meta"
)

// A view is the cluster as this broker shows it to the clients of one listener.
type view struct {
	image    *meta.Image
	listener string
	self     int32
	spared   []int32 // brokers that count as up although they have no lease

	// isolated is set once the cluster has gone on without this broker. It then
	// shows itself as down and describes no topic, which sends clients to the
	// others. It hangs up only after such an answer: franz-go takes silence as fatal.
	isolated bool
}

func (h *Handler) view(im *meta.Image, listener string) view {
	v := view{image: im, listener: listener, self: h.settings.NodeID, isolated: h.replicas.Isolated()}
	if h.cluster.Doubt() > 0 {
		v.spared = unleasedLeaders(im)
	}
	return v
}

// unleasedLeaders lists the brokers that have lost their lease and still lead.
// An outage of etcd can end every lease; the controller then deposes nobody for
// a while, and clients should stay with the leaders that they have.
func unleasedLeaders(im *meta.Image) (ids []int32) {
	for _, b := range im.Brokers() {
		leads := func(t *meta.Topic) bool {
			return slices.ContainsFunc(t.Partitions, func(p *meta.Partition) bool { return p.Leader == b.Member() })
		}
		if !b.Live && slices.ContainsFunc(im.Topics(), leads) {
			ids = append(ids, b.ID)
		}
	}
	return ids
}

func (v view) up(id int32) bool {
	b := v.image.Broker(id)
	return b != nil && (b.Live || slices.Contains(v.spared, id)) && (id != v.self || !v.isolated)
}

// vouch returns the error for any topic, known here or not, that an isolated
// broker is asked about. Clients keep what they know of it, and ask again. So it is
// while a restore has yet to learn from the kept disks which topics and partitions exist.
func (v view) vouch() error {
	if v.isolated || v.image.Keeping() {
		return kerr.LeaderNotAvailable
	}
	return nil
}

// reachable reports whether a broker is up and has the client's listener.
func (v view) reachable(id int32) bool {
	if !v.up(id) {
		return false
	}
	_, ok := v.image.Broker(id).Endpoints[v.listener]
	return ok
}

// controller names the broker to which clients send admin requests. Any broker
// takes them, so another stands in for a controller that is absent or leaving.
func (v view) controller() int32 {
	staying := func(id int32) bool { return v.reachable(id) && !v.image.Broker(id).Stopping }
	for _, id := range []int32{v.image.Controller, v.self} {
		if staying(id) {
			return id
		}
	}
	last := meta.NoBroker
	for _, b := range v.image.Brokers() {
		if staying(b.ID) {
			return b.ID
		}
		if v.reachable(b.ID) {
			last = b.ID
		}
	}
	return last
}

// leaderOf returns NoBroker unless the client can reach the partition's leader.
func (v view) leaderOf(p *meta.Partition) int32 {
	if v.reachable(p.Leader.ID) {
		return p.Leader.ID
	}
	return meta.NoBroker
}

func (v view) offline(p *meta.Partition) (ids []int32) {
	for _, id := range p.Replicas {
		if !v.reachable(id) {
			ids = append(ids, id)
		}
	}
	return ids
}

// intact lists the members that have lost nothing since they were entered. One
// that has crashed and come back is not in sync, though the controller has yet
// to say so, and whoever restarts brokers in turn must not take it to be.
func (v view) intact(members []meta.Member) []int32 {
	ids := make([]int32, 0, len(members))
	for _, m := range members {
		if b := v.image.Broker(m.ID); b != nil && b.Incarnation == m.Incarnation {
			ids = append(ids, m.ID)
		}
	}
	return ids
}

// lapsed lists the members that intact leaves out.
func (v view) lapsed(members []meta.Member) []int32 {
	intact, ids := v.intact(members), []int32{}
	for _, m := range members {
		if !slices.Contains(intact, m.ID) {
			ids = append(ids, m.ID)
		}
	}
	return ids
}

func rack(b *meta.Broker) *string {
	if b.Rack == "" {
		return nil
	}
	return &b.Rack
}
