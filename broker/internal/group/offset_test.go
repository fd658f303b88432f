package group

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/firn/firn/broker/internal/coordinator"
	"github.com/firn/firn/broker/internal/meta"
)

func TestGroupsLieWhereKafkaPutsThem(t *testing.T) {
	// The values are Java's hashes. The last has no absolute value.
	for id, hash := range map[string]int32{"": 0, "hello": 99162322, "é": 233, "😀": 1772899, "Hello World": 862545276, "polygenelubricants": 0} {
		if got := coordinator.PartitionOf(id, math.MaxInt32); got != hash {
			t.Errorf("%q hashes to %d, want %d", id, got, hash)
		}
	}
}

func TestOnlyMembersCommitToAGroupThatHasThem(t *testing.T) {
	r := newRig(t)
	member := r.classicMember("busy", "consumer", "a")
	r.commitTo(outsider("plain"), "a")
	for _, c := range []struct {
		who  Commit
		want error
	}{
		{member, nil},
		{outsider("busy"), kerr.UnknownMemberID},
		{Commit{Group: "plain", Generation: 1}, kerr.UnknownMemberID},
		{Commit{Group: "absent", Generation: 1, Version: 8}, kerr.IllegalGeneration},
		{Commit{Group: "absent", Generation: 1, Version: 9}, kerr.GroupIDNotFound},
	} {
		expect(t, fmt.Sprint(c.who), r.tryCommit(c.who, r.offset("a", 0, 1)), c.want)
	}
	r.holds("after refusals", "absent", "gone")
}

func TestAHugeGroupIsCommittedToInPartsAndDeletedWhole(t *testing.T) {
	r, id := newRig(t), strings.Repeat("g", math.MaxInt16)
	var offsets []Offset
	for index := range int32(100) {
		offsets = append(offsets, r.offset("a", index, 1))
	}
	expect(t, "all at once", r.tryCommit(outsider(id), offsets...), kerr.InvalidCommitOffsetSize)
	r.holds("after that", id, "gone")
	for part := range slices.Chunk(offsets, 25) {
		expect(t, "a part", r.tryCommit(outsider(id), part...), nil)
	}
	expect(t, "the deletion", r.deleteGroup(id), nil)
	r.holds("after that", id, "gone")
}

func TestDeletionSparesWhatMembersUse(t *testing.T) {
	r := newRig(t)
	member := r.classicMember("g", "consumer", "a")
	r.commitTo(member, "a", "b")
	both := []Partition{{"a", 0}, {"b", 0}}
	if spared, err := r.deleteOffsetsOf("g", both...); err != nil || !slices.Equal(spared, []string{"a"}) {
		t.Errorf("spared %v, with %v", spared, err)
	}
	r.holds("with a member", "g", "[a]")
	expect(t, "a group with a member", r.deleteGroup("g"), kerr.NonEmptyGroup)

	r.classicMember("workers", "connect")
	for id, want := range map[string]error{"workers": kerr.NonEmptyGroup, "absent": kerr.GroupIDNotFound} {
		_, err := r.deleteOffsetsOf(id, both...)
		expect(t, "the offsets of "+id, err, want)
	}
	r.leave(member)
	expect(t, "an empty group", r.deleteGroup("g"), nil)
	expect(t, "the same again", r.deleteGroup("g"), kerr.GroupIDNotFound)
}

func TestARecordThatMakesNoSenseIsAnError(t *testing.T) {
	good := Offset{Partition: Partition{"a", 0}}.record("g")
	for what, record := range map[string]coordinator.Record{
		"no key":          {Value: good.Value},
		"a short key":     {Key: good.Key[:len(good.Key)-1], Value: good.Value},
		"a short value":   {Key: good.Key, Value: good.Value[:9]},
		"a later version": {Key: good.Key, Value: slices.Concat([]byte{0, 5}, good.Value[2:])},
		"a later type":    {Key: slices.Concat([]byte{0, 99}, good.Key[2:]), Value: good.Value},
	} {
		if newMachine(&shared{}).Apply(record) == nil {
			t.Errorf("a record with %s was taken", what)
		}
	}
}

func TestTheLargestLagsAreShown(t *testing.T) {
	known, leaderless := meta.PartitionID{Index: 0}, meta.PartitionID{Index: 1}
	positions := []position{{group: "\xff", id: known}, {group: strings.Repeat("g", 256), id: known}, {group: "g", id: leaderless}}
	for offset := range int64(maxLags + 50) {
		positions = append(positions, position{group: fmt.Sprint(offset), id: known, offset: offset + 1})
	}
	slices.Reverse(positions)
	lags := largestLags(positions, map[meta.PartitionID]int64{known: maxLags - 10})
	if first, last := lags[0], lags[len(lags)-1]; len(lags) != maxLags || first.Group != "0" || first.Records != maxLags-11 || last.Records != 0 {
		t.Errorf("%d lags, from %v to %v", len(lags), first, last)
	}
}
