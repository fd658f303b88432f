package classic

import (
	"encoding/hex"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/firn/firn/broker/internal/coordinator"
)

func TestTheRecordIsKafkasGroupMetadata(t *testing.T) {
	r := newRig(t)
	a := r.static("a")
	a.req.Protocols[0].Metadata = []byte("sub")
	r.form(a)
	text := func(s string) string { return hex.EncodeToString(append([]byte{0, byte(len(s))}, s...)) }
	id := text(a.req.MemberID)
	want := strings.Join([]string{
		"0003", text("consumer"), "00000001", text("range"), id, "0000018bcfe573b8", // generation 1, 3 s after the start
		"00000001", id, text("a"), text("a"), text("/127.0.0.1"), "00007530", "00002710", "0000" + text("sub"), "0000" + text("a"),
	}, "")
	equal(t, len(r.log), 2)
	equal(t, hex.EncodeToString(r.log[1].Key), "0002"+text("orders"))
	equal(t, hex.EncodeToString(r.log[1].Value), want)
}

func TestASuccessorGoesOnWithFreshSessions(t *testing.T) {
	r := newRig(t)
	a, b := r.dynamic("a"), r.static("b")
	r.form(a, b)
	before := r.Describe()
	r.now = r.now.Add(time.Hour)
	r.failOver()
	if after := r.Describe(); !reflect.DeepEqual(after, before) {
		t.Errorf("got %+v, want %+v", after, before)
	}
	r.pass(sessionTimeout - 1)
	is(t, a.commit(), nil)
	r.pass(1)
	r.expect("PreparingRebalance", 1, "a")
}

func TestASuccessorKnowsOnlyTheChosenProtocolUntilMembersRejoin(t *testing.T) {
	r := newRig(t)
	a, b := r.dynamic("a", "sticky", "range"), r.dynamic("b", "range")
	r.form(a)
	r.failOver()
	b.join().joined(kerr.InconsistentGroupProtocol)
	r.form(a)
	r.form(b, a)
	r.expect("Stable", 3, "a", "b")
}

func TestAGroupThatFallsEmptyIsWrittenInTheEnd(t *testing.T) {
	r := newRig(t)
	a := r.dynamic("a")
	r.form(a)
	left := r.now
	r.refusing = true
	is(t, a.leave(), errRefused)
	r.pass(time.Minute)
	r.refusing = false
	r.pass(time.Minute)
	equal(t, len(r.log), 3)
	r.failOver()
	r.expect("Empty", 2)
	equal(t, r.EmptySince(), left)
	is(t, a.heartbeat(), kerr.UnknownMemberID)
}

func TestADeletedGroupIsGoneOnceThatIsWritten(t *testing.T) {
	r := newRig(t)
	r.reserved("a")
	r.refusing = true
	r.step(r.Delete)
	equal(t, r.Gone(), false)
	r.refusing = false
	r.step(r.Delete)
	equal(t, r.Gone(), true)
	equal(t, r.Deadline(), time.Time{})
}

func TestEveryVersionOfTheRecordLoads(t *testing.T) {
	for version := range int16(maxValueVersion + 1) {
		r := newRig(t)
		r.log[0].Value = (&kmsg.GroupMetadataValue{
			Version: version, ProtocolType: "consumer", Generation: 7, Protocol: new("range"), Leader: new("id"),
			Members: []kmsg.GroupMetadataValueMember{{MemberID: "id", ClientID: "a", SessionTimeoutMillis: 9000, RebalanceTimeoutMillis: 9000}},
		}).AppendTo(nil)
		r.failOver()
		r.expect("Stable", 7, "a")
		equal(t, r.rebalanceTimeout(), 9*time.Second)
	}
}

func TestARecordThatMakesNoSenseIsRefused(t *testing.T) {
	for want, value := range map[string][]byte{
		"malformed":         {0, 3, 0},
		"unknown version 5": (&kmsg.GroupMetadataValue{Version: 5}).AppendTo(nil),
		"lacks a protocol":  (&kmsg.GroupMetadataValue{Version: 3, Members: make([]kmsg.GroupMetadataValueMember, 1)}).AppendTo(nil),
	} {
		if err := newRig(t).Apply(coordinator.Record{Value: value}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want an error with %q", err, want)
		}
	}
}
