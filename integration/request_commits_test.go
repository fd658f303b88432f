package integration

import (
	"fmt"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// findCoordinator says who coordinates a key of some kind.
func (w *wire) findCoordinator(version int16, kind int8, key string) string {
	resp := answerTo[*kmsg.FindCoordinatorResponse](w, &kmsg.FindCoordinatorRequest{
		Version: version, CoordinatorType: kind, CoordinatorKey: key, CoordinatorKeys: []string{key},
	})
	if version >= 4 {
		resp.ErrorCode, resp.NodeID = resp.Coordinators[0].ErrorCode, resp.Coordinators[0].NodeID
	}
	return fmt.Sprint(outcome(resp.ErrorCode, ""), " from ", resp.NodeID)
}

// unusedGroup returns a new id, once its coordinator serves.
func (w *wire) unusedGroup() string {
	w.t.Helper()
	id := "group-of-" + w.newName()
	w.await("the coordinator", func() string { return w.findCoordinator(4, 0, id) }, "ok from 1")
	w.await("its load", func() string { return w.fetchCommitted(8, id) }, "ok")
	return id
}

func commitOf(version int16, group string, p wirePartition, offset int64, metadata string) *kmsg.OffsetCommitRequest {
	req, in := kmsg.NewPtrOffsetCommitRequest(), kmsg.NewOffsetCommitRequestTopicPartition()
	in.Partition, in.Offset, in.Metadata, in.LeaderEpoch = p.index, offset, &metadata, 7
	req.Version, req.Group = version, group
	req.Topics = []kmsg.OffsetCommitRequestTopic{{Topic: p.topic, TopicID: p.id, Partitions: []kmsg.OffsetCommitRequestTopicPartition{in}}}
	return req
}

func (w *wire) sendCommit(req *kmsg.OffsetCommitRequest) string {
	return outcome(answerTo[*kmsg.OffsetCommitResponse](w, req).Topics[0].Partitions[0].ErrorCode, "")
}

// fetchCommitted asks for some partitions, or else for all.
func (w *wire) fetchCommitted(version int16, group string, partitions ...wirePartition) string {
	return w.fetchOffsets(version, group, false, partitions)
}

// fetchStable is fetchCommitted for a consumer that waits for open transactions.
func (w *wire) fetchStable(version int16, group string, partitions ...wirePartition) string {
	return w.fetchOffsets(version, group, true, partitions)
}

func (w *wire) fetchOffsets(version int16, group string, stable bool, partitions []wirePartition) string {
	req := &kmsg.OffsetFetchRequest{Version: version, Group: group, RequireStable: stable, Groups: []kmsg.OffsetFetchRequestGroup{{Group: group, MemberEpoch: -1}}}
	for _, p := range partitions {
		indexes := []int32{p.index}
		req.Topics = append(req.Topics, kmsg.OffsetFetchRequestTopic{Topic: p.topic, Partitions: indexes})
		req.Groups[0].Topics = append(req.Groups[0].Topics, kmsg.OffsetFetchRequestGroupTopic{Topic: p.topic, TopicID: p.id, Partitions: indexes})
	}
	resp := answerTo[*kmsg.OffsetFetchResponse](w, req)
	var got []kmsg.OffsetFetchResponseTopicPartition
	for _, t := range resp.Topics {
		got = append(got, t.Partitions...)
	}
	for _, g := range resp.Groups {
		resp.ErrorCode = g.ErrorCode
		for _, t := range g.Topics {
			for _, p := range t.Partitions {
				got = append(got, kmsg.OffsetFetchResponseTopicPartition(p))
			}
		}
	}
	return outcome(resp.ErrorCode, inWords(got, func(p kmsg.OffsetFetchResponseTopicPartition) string {
		return outcome(p.ErrorCode, fmt.Sprintf("%d in epoch %d %q", p.Offset, p.LeaderEpoch, *p.Metadata))
	}))
}

const uncommitted = `-1 in epoch -1 ""`

// since picks by whether a version has a feature.
func since[T any](first, version int16, with, without T) T {
	if version >= first {
		return with
	}
	return without
}

func (w *wire) checkFindCoordinator() {
	group := w.unusedGroup()
	for _, version := range w.versions(kmsg.FindCoordinator) {
		w.expect("a group in "+atVersion(version), w.findCoordinator(version, 0, group), "ok from 1")
	}
	producer := w.unusedTransactionalID(olderFlow)
	for _, version := range w.versions(kmsg.FindCoordinator)[1:] {
		w.expect("a transaction in "+atVersion(version), w.findCoordinator(version, 1, producer.name), "ok from 1")
	}
	if !w.kafka {
		w.expect("an unknown kind", w.findCoordinator(4, 9, "key"), "INVALID_REQUEST from -1")
	}
}

func (w *wire) checkOffsetCommit() {
	group, p := w.unusedGroup(), w.newTopic(1)
	for _, version := range w.versions(kmsg.OffsetCommit) {
		at := " in " + atVersion(version)
		w.expect("a commit"+at, w.sendCommit(commitOf(version, group, p, int64(version), "note")), "ok")
		w.expect("too long a note"+at, w.sendCommit(commitOf(version, group, p, 99, strings.Repeat("x", 4097))), "OFFSET_METADATA_TOO_LARGE")
		w.expect("an absent partition"+at, w.sendCommit(commitOf(version, group, p.sibling(1), 99, "")), "UNKNOWN_TOPIC_OR_PARTITION")
		w.expect("an absent topic"+at, w.sendCommit(commitOf(version, group, absentPartition, 99, "")),
			since(10, version, "UNKNOWN_TOPIC_ID", "UNKNOWN_TOPIC_OR_PARTITION"))
		stranger := commitOf(max(version, 1), group, p, 99, "")
		stranger.Generation = 1
		w.expect("a stranger"+at, w.sendCommit(stranger), "UNKNOWN_MEMBER_ID")
		w.expect("what is stored"+at, w.fetchCommitted(8, group), fmt.Sprintf(`%d in epoch %d "note"`, version, since(6, version, 7, -1)))
	}
	w.expect("the longest note", w.sendCommit(commitOf(8, group, p, 1, strings.Repeat("é", 4096))), "ok")
	huge := commitOf(8, group, p, 2, strings.Repeat("x", 4096))
	huge.Topics[0].Partitions = slices.Repeat(huge.Topics[0].Partitions, 300)
	w.differs("more than a batch holds", w.sendCommit(huge), "INVALID_COMMIT_OFFSET_SIZE", "UNKNOWN_SERVER_ERROR")
}

func (w *wire) checkOffsetFetch() {
	group, other, p := w.unusedGroup(), w.unusedGroup(), w.newTopic(2)
	w.expect("a commit", w.sendCommit(commitOf(8, group, p, 5, "note")), "ok")
	for _, version := range w.versions(kmsg.OffsetFetch) {
		at, stored := " in "+atVersion(version), fmt.Sprintf(`5 in epoch %d "note"`, since(5, version, 7, -1))
		w.expect("some"+at, w.fetchCommitted(version, group, p, p.sibling(1)), stored+"; "+uncommitted)
		w.expect("an absent group"+at, w.fetchCommitted(version, other, p), uncommitted)
		w.expect("an absent topic"+at, w.fetchCommitted(version, group, absentPartition), since(10, version, "UNKNOWN_TOPIC_ID", uncommitted))
		if version >= 2 {
			w.expect("all"+at, w.fetchCommitted(version, group), stored)
		}
	}
	answerTo[*kmsg.DeleteTopicsResponse](w, &kmsg.DeleteTopicsRequest{Version: 4, TopicNames: []string{p.topic}, TimeoutMillis: 10_000})
	w.shows("after the topic's deletion", func() string { return w.fetchCommitted(8, group) }, "ok")
}

func (w *wire) checkOffsetDelete() {
	group, p := w.unusedGroup(), w.newTopic(1)
	remove := func(group string, p wirePartition) string {
		resp := answerTo[*kmsg.OffsetDeleteResponse](w, &kmsg.OffsetDeleteRequest{Group: group, Topics: []kmsg.OffsetDeleteRequestTopic{
			{Topic: p.topic, Partitions: []kmsg.OffsetDeleteRequestTopicPartition{{Partition: p.index}}},
		}})
		return outcome(resp.ErrorCode, inWords(resp.Topics, func(t kmsg.OffsetDeleteResponseTopic) string {
			return "the partition: " + outcome(t.Partitions[0].ErrorCode, "")
		}))
	}
	w.expect("an absent group", remove(group, p), "GROUP_ID_NOT_FOUND")
	w.expect("no group", remove("", p), "INVALID_GROUP_ID")
	w.expect("a commit", w.sendCommit(commitOf(8, group, p, 5, "")), "ok")
	w.expect("an absent partition", remove(group, p.sibling(1)), "the partition: UNKNOWN_TOPIC_OR_PARTITION")
	w.expect("the offset", remove(group, p), "the partition: ok")
	w.expect("the same again", remove(group, p), "the partition: ok")
	w.expect("what is left", w.fetchCommitted(8, group, p), uncommitted)
}

func (w *wire) checkListAndDeleteGroups() {
	group, p := w.unusedGroup(), w.newTopic(1)
	list := func(req kmsg.ListGroupsRequest) string {
		resp := answerTo[*kmsg.ListGroupsResponse](w, &req)
		mine := slices.DeleteFunc(resp.Groups, func(g kmsg.ListGroupsResponseGroup) bool { return g.Group != group })
		return outcome(resp.ErrorCode, inWords(mine, func(g kmsg.ListGroupsResponseGroup) string {
			return strings.TrimSpace("listed " + g.GroupState + " " + g.GroupType)
		}))
	}
	w.await("every partition's load", func() string { return list(kmsg.ListGroupsRequest{}) }, "ok")
	w.expect("a commit", w.sendCommit(commitOf(8, group, p, 5, "")), "ok")
	for _, version := range w.versions(kmsg.ListGroups) {
		w.expect(atVersion(version), list(kmsg.ListGroupsRequest{Version: version}), "listed"+since(4, version, " Empty", "")+since(5, version, " classic", ""))
	}
	w.expect("its state and type", list(kmsg.ListGroupsRequest{Version: 5, StatesFilter: []string{"EMPTY"}, TypesFilter: []string{"Classic"}}), "listed Empty classic")
	w.expect("another state", list(kmsg.ListGroupsRequest{Version: 5, StatesFilter: []string{"Stable"}}), "ok")
	w.expect("another type", list(kmsg.ListGroupsRequest{Version: 5, TypesFilter: []string{"consumer"}}), "ok")

	for _, version := range w.versions(kmsg.DeleteGroups) {
		remove := func() string {
			return outcome(answerTo[*kmsg.DeleteGroupsResponse](w, &kmsg.DeleteGroupsRequest{Version: version, Groups: []string{group}}).Groups[0].ErrorCode, "")
		}
		w.expect("a commit", w.sendCommit(commitOf(8, group, p, 5, "")), "ok")
		w.expect("deletion in "+atVersion(version), remove(), "ok")
		w.expect("the same again", remove(), "GROUP_ID_NOT_FOUND")
		w.expect("its offset", w.fetchCommitted(8, group, p), uncommitted)
		w.expect("the list", list(kmsg.ListGroupsRequest{}), "ok")
	}
}
