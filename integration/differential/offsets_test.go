package differential

import (
	"math"
	"strings"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// coordinatorOf returns the broker that startCoordinators has put in charge of a group,
// or of a transactional id.
func coordinatorOf(group string) int32 {
	var hash int32 // Java's, of an ASCII string
	for _, c := range group {
		hash = 31*hash + c
	}
	return max(hash, -hash)%brokers + 1
}

// brokerFor mostly returns a group's coordinator.
func (h *history) brokerFor(group string) int32 {
	if h.oneIn(15) {
		return h.anyBroker()
	}
	return coordinatorOf(group)
}

// An identity is who a request claims to be within a group.
type identity struct {
	group, member string
	instance      *string
	generation    int32
}

func outsider(group string) identity { return identity{group: group, generation: -1} }

// playOffsets commits, fetches and deletes the offsets of groups that have no members.
func (h *history) playOffsets() {
	groups := []string{"solo-a", "solo-b", "solo-c", "solo-d"}
	anyone := func() identity {
		who := outsider(mostly(h, pick(h, groups...), "", "absent"))
		who.member, who.generation, who.instance = mostly(h, "", "ghost"), mostly[int32](h, -1, 0, 1, -2), mostly(h, nil, nil, new("ghost"))
		return who
	}
	commit, fetch := func() { h.offsetCommit(anyone()) }, func() { h.offsetFetch(anyone()) }
	h.play(900, commit, commit, fetch, fetch, func() { h.administer(anyone().group) })
}

// administer sends one of the requests of an operator's tools.
func (h *history) administer(group string) {
	broker := h.brokerFor(group)
	groups := mostly(h, []string{group}, nil, []string{group, group}, []string{group, "absent"}, []string{"", group})
	switch h.IntN(6) {
	case 0:
		h.send(broker, &kmsg.DeleteGroupsRequest{Version: h.version(kmsg.DeleteGroups), Groups: groups})
	case 1:
		h.offsetDelete(group)
	case 2:
		h.send(broker, &kmsg.ListGroupsRequest{
			Version: h.version(kmsg.ListGroups),
			StatesFilter: pick(h, nil, some(h, func() string {
				return pick(h, "Empty", "stable", " Stable ", "PreparingRebalance", "Reconciling", "Asleep", "")
			})),
			TypesFilter: pick(h, nil, some(h, func() string { return pick(h, "classic", "Consumer", "share", "other", "") })),
		})
	case 3:
		h.send(broker, &kmsg.ConsumerGroupDescribeRequest{Version: h.version(kmsg.ConsumerGroupDescribe), Groups: groups, IncludeAuthorizedOperations: h.oneIn(2)})
	default:
		h.send(broker, &kmsg.DescribeGroupsRequest{Version: h.version(kmsg.DescribeGroups), Groups: groups, IncludeAuthorizedOperations: h.oneIn(2)})
	}
}

func (h *history) findCoordinator() {
	key := func() string {
		return mostly(h, pick(h, "a", "b", "c", "orders-app"), "", "naïve 🏔", strings.Repeat("g", 1000))
	}
	h.send(h.anyBroker(), &kmsg.FindCoordinatorRequest{
		Version: h.version(kmsg.FindCoordinator), CoordinatorType: mostly(h, pick[int8](h, 0, 1), 2, 3, -1), CoordinatorKey: key(), CoordinatorKeys: some(h, key),
	})
}

func (h *history) offsetCommit(who identity) {
	req := h.commitOf(who)
	req.Version = h.version(kmsg.OffsetCommit)
	h.send(h.brokerFor(who.group), req)
}

func (h *history) commitOf(who identity) *kmsg.OffsetCommitRequest {
	req := &kmsg.OffsetCommitRequest{
		Group: who.group, MemberID: who.member, InstanceID: who.instance, Generation: who.generation,
		RetentionTimeMillis: mostly[int64](h, -1, 86_400_000),
	}
	// An outsider's commit that stores nothing leaves a new, empty group in Kafka's memory,
	// which shows only after some later write. So only members exceed the limit.
	longest := 4097
	if who.generation < 0 {
		longest = 4096
	}
	all, _ := h.selections()
	for _, s := range all {
		t := kmsg.OffsetCommitRequestTopic{Topic: s.name, TopicID: s.id}
		for _, p := range s.chosen {
			t.Partitions = append(t.Partitions, kmsg.OffsetCommitRequestTopicPartition{
				Partition: p.index, Offset: h.offsetIn(p), LeaderEpoch: h.epochOf(p), Timestamp: -1,
				Metadata: mostly(h, pick(h, nil, new(""), new("note")), new(strings.Repeat("m", 4096)), new(strings.Repeat("m", longest)), new(strings.Repeat("ï", 4096))),
			})
		}
		req.Topics = append(req.Topics, t)
	}
	return req
}

func (h *history) offsetFetch(who identity) {
	req := &kmsg.OffsetFetchRequest{Version: h.version(kmsg.OffsetFetch), Group: who.group, RequireStable: h.oneIn(2)}
	group := kmsg.OffsetFetchRequestGroup{Group: who.group, MemberEpoch: who.generation}
	if who.member != "" {
		group.MemberID = &who.member
	} else if who.generation >= 0 {
		h.provoke(kafkaFails)
	}
	if all, _ := h.selections(); !h.oneIn(4) {
		req.Topics, group.Topics = []kmsg.OffsetFetchRequestTopic{}, []kmsg.OffsetFetchRequestGroupTopic{}
		for _, s := range all {
			req.Topics = append(req.Topics, kmsg.OffsetFetchRequestTopic{Topic: s.name, Partitions: s.indexes()})
			group.Topics = append(group.Topics, kmsg.OffsetFetchRequestGroupTopic{Topic: s.name, TopicID: s.id, Partitions: s.indexes()})
		}
	}
	other := kmsg.OffsetFetchRequestGroup{Group: pick(h, "solo-a", "absent", who.group), MemberEpoch: -1}
	req.Groups = mostly(h, []kmsg.OffsetFetchRequestGroup{group}, nil, []kmsg.OffsetFetchRequestGroup{group, other})
	h.send(h.brokerFor(who.group), req)
}

func (h *history) offsetDelete(group string) {
	req := &kmsg.OffsetDeleteRequest{Version: h.version(kmsg.OffsetDelete), Group: group}
	all, _ := h.selections()
	for _, s := range all {
		t := kmsg.OffsetDeleteRequestTopic{Topic: s.name}
		for _, index := range s.indexes() {
			t.Partitions = append(t.Partitions, kmsg.OffsetDeleteRequestTopicPartition{Partition: index})
		}
		req.Topics = append(req.Topics, t)
	}
	h.send(h.brokerFor(group), req)
}

// distort mostly returns who, and else gets one thing about them wrong.
func (h *history) distort(who identity) identity {
	switch h.IntN(12) {
	case 0:
		who.generation = pick(h, who.generation-1, who.generation+1, -1, math.MaxInt32)
	case 1:
		who.member = pick(h, "", "ghost")
	case 2:
		who.instance = pick(h, nil, new("ghost"))
	case 3:
		who.group = pick(h, "", "absent")
	}
	return who
}
