package controller

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/firn/firn/broker/internal/config"
	"github.com/firn/firn/broker/internal/meta"
	"github.com/firn/firn/broker/internal/meta/metatest"
)

// A scene is five brokers and one partition on 1, 2 and 3, with a minimum ISR of 2.
type scene struct {
	t *testing.T
	*metatest.Store
	settings *config.Broker
	ends     LogEnds
	settled  *meta.Image
	notes    []string // refusals and unclean elections
}

// play runs steps, which ";" or "&" part. The controller acts only at a ";" and
// at the end. It returns the partition as text, where a member whose incarnation
// is over has a prime.
func play(t *testing.T, settings *config.Broker, script string) string {
	s := &scene{t: t, Store: metatest.New(), settings: settings, ends: LogEnds{}}
	for id := range int32(5) {
		s.Start(id+1, false)
	}
	s.Create("t", []int32{1, 2, 3})
	for together := range strings.SplitSeq(script, ";") {
		for step := range strings.SplitSeq(together, "&") {
			words := strings.Fields(step)
			s.step(words[0], words[1:])
		}
		s.control()
	}
	p := s.Image.Topic("t").Partitions[0]
	text := fmt.Sprintf("%v leader %d epoch %d isr %s", p.Replicas, p.Leader.ID, p.Epoch, s.members(p.ISR))
	if len(p.Electable) > 0 {
		text += " electable " + s.members(p.Electable)
	}
	if p.Move != nil {
		text += fmt.Sprintf(" +%v -%v", p.Adding(), p.Removing())
	}
	return strings.Join(append([]string{text}, s.notes...), " ")
}

func (s *scene) members(members []meta.Member) string {
	var words []string
	for _, m := range members {
		word := fmt.Sprint(m.ID)
		if s.Image.Broker(m.ID).Member() != m {
			word += "'"
		}
		words = append(words, word)
	}
	slices.Sort(words)
	return strings.Join(words, ",")
}

func (s *scene) step(verb string, args []string) {
	ids := []int32{}
	for _, arg := range args {
		n, _ := strconv.Atoi(arg)
		ids = append(ids, int32(n))
	}
	topic, pl := s.Image.Topic("t"), NewPlanner(s.Image, s.settings)
	tr := topic.Transition(0)
	var err error
	switch verb {
	case "set":
		var change meta.Change
		change, err = topic.Configure(map[string]string{args[0]: args[1]})
		s.Commit(change)
	case "default": // for all brokers
		var change meta.Change
		change, err = s.Image.ConfigureBroker(meta.NoBroker, map[string]string{args[0]: args[1]})
		s.Commit(change)
	case "log": // broker, epoch, end
		s.ends[ids[0]] = map[meta.PartitionID]meta.LogEnd{tr.ID(): {Epoch: ids[1], Offset: int64(ids[2])}}
	case "isr": // as the leader would set it
		tr.ISR, tr.Electable = nil, nil
		for _, id := range ids {
			tr.ISR = append(tr.ISR, s.Image.Broker(id).Member())
		}
	case "move", "resize":
		err = pl.Reassign(&tr, ids, verb == "resize")
	case "cancel":
		err = pl.Cancel(&tr)
	case "prefer":
		err = pl.Prefer(&tr)
	case "rebalance":
		s.Transit(pl.preferences()...)
	case "force":
		var unclean bool
		unclean, err = pl.force(&tr, s.Image, s.ends)
		s.noteIf(unclean)
	default:
		for _, id := range ids {
			s.befall(verb, id)
		}
	}
	if code := new(kerr.Error); errors.As(err, &code) {
		s.notes = append(s.notes, code.Message)
	} else if check(s.t, err); tr.Changes() {
		s.Transit(tr)
	}
}

func (s *scene) befall(verb string, id int32) {
	switch verb {
	case "expire":
		s.Expire(id)
	case "revive":
		s.Commit(s.Image.Revive(s.Image.Broker(id), s.Image.Revision))
	case "stop":
		s.Commit(s.Image.Broker(id).Stop())
	case "restart", "crash": // and start again
		s.Start(id, verb == "restart")
	default:
		s.t.Fatalf("no step is called %q", verb)
	}
}

func (s *scene) noteIf(unclean bool) {
	if unclean {
		s.notes = append(s.notes, "unclean")
	}
}

func (s *scene) control() {
	s.Transit(NewPlanner(s.Image, s.settings).Repairs(s.settled)...)
	pl := NewPlanner(s.Image, s.settings)
	if again := pl.Repairs(nil); len(again) > 0 {
		s.t.Fatalf("the plan does not settle: %+v", again)
	}
	s.settled = s.Image
	for _, r := range pl.Recoveries() {
		if tr, unclean := pl.Conclude(r, s.ends); tr != nil {
			s.Transit(*tr)
			s.noteIf(unclean)
		}
	}
}

func playAll(t *testing.T, cases [][2]string) {
	settings := defaults(t, "min.insync.replicas=2")
	for _, tc := range cases {
		if got := play(t, settings, tc[0]); got != tc[1] {
			t.Errorf("%s\n got: %s\nwant: %s", tc[0], got, tc[1])
		}
	}
}

func TestBrokersThatGoLeaveTheISR(t *testing.T) {
	playAll(t, [][2]string{
		{"expire 4", "[1 2 3] leader 1 epoch 0 isr 1,2,3"},
		{"expire 2", "[1 2 3] leader 1 epoch 0 isr 1,3"},
		{"stop 2", "[1 2 3] leader 1 epoch 0 isr 1,3"},
		{"crash 2", "[1 2 3] leader 1 epoch 0 isr 1,3"},
		{"restart 2", "[1 2 3] leader 1 epoch 0 isr 1,2,3"},
		{"expire 2; expire 3", "[1 2 3] leader 1 epoch 0 isr 1 electable 3"},
		{"expire 2 & crash 3", "[1 2 3] leader 1 epoch 0 isr 1 electable 2,3'"},
		{"set min.insync.replicas 1; expire 2 3", "[1 2 3] leader 1 epoch 0 isr 1"},
		{"default min.insync.replicas 1; expire 2 3", "[1 2 3] leader 1 epoch 0 isr 1"},
		{"set min.insync.replicas 9; expire 2; expire 3", "[1 2 3] leader 1 epoch 0 isr 1 electable 2,3"},
	})
}

func TestElections(t *testing.T) {
	playAll(t, [][2]string{
		{"expire 1", "[1 2 3] leader 2 epoch 1 isr 2,3"},
		{"isr 1 3 2; expire 1", "[1 2 3] leader 2 epoch 1 isr 2,3"},
		{"isr 1 3; expire 1", "[1 2 3] leader 3 epoch 1 isr 3 electable 1"},
		{"crash 1", "[1 2 3] leader 2 epoch 1 isr 2,3"},
		{"restart 1", "[1 2 3] leader 1 epoch 1 isr 1,2,3"},
		{"expire 1 & revive 1", "[1 2 3] leader 1 epoch 0 isr 1,2,3"},
		{"expire 1 2 3", "[1 2 3] leader -1 epoch 1 isr 1,2,3"},
		{"expire 1 2 3; revive 3", "[1 2 3] leader 3 epoch 2 isr 3 electable 1,2"},
		{"expire 2; expire 3; expire 1; restart 2", "[1 2 3] leader -1 epoch 1 isr 1 electable 3"},
		{"expire 2; expire 3; expire 1; restart 3", "[1 2 3] leader 3 epoch 2 isr 3 electable 1"},
		{"expire 1; expire 2; expire 3; restart 2 3", "[1 2 3] leader 3 epoch 4 isr 3 electable 2"},

		{"stop 1", "[1 2 3] leader 2 epoch 1 isr 2,3"},
		{"stop 1 2", "[1 2 3] leader 3 epoch 1 isr 3 electable 1,2"},
		{"stop 1 2 3", "[1 2 3] leader 1 epoch 0 isr 1 electable 2,3"},
		{"isr 1; stop 1", "[1 2 3] leader 1 epoch 0 isr 1"},
		{"expire 1 & stop 2 3", "[1 2 3] leader -1 epoch 1 isr 1,2,3"},

		{"prefer", "[1 2 3] leader 1 epoch 0 isr 1,2,3 ELECTION_NOT_NEEDED"},
		{"crash 1; prefer", "[1 2 3] leader 2 epoch 1 isr 2,3 PREFERRED_LEADER_NOT_AVAILABLE"},
		{"crash 1; isr 1 2 3 & stop 1 & prefer", "[1 2 3] leader 2 epoch 1 isr 2,3 PREFERRED_LEADER_NOT_AVAILABLE"},
		{"crash 1; isr 1 2 3; prefer", "[1 2 3] leader 1 epoch 2 isr 1,2,3"},
		{"crash 1; rebalance", "[1 2 3] leader 2 epoch 1 isr 2,3"},
		{"crash 1; isr 1 2; rebalance; rebalance", "[1 2 3] leader 1 epoch 2 isr 1,2"},
	})
}

func TestElectionsAfterEveryHolderHasCrashed(t *testing.T) {
	const logs = "log 1 0 90 & log 2 1 50 & log 3 1 60;"
	playAll(t, [][2]string{
		{"isr 1; crash 1", "[1 2 3] leader 1 epoch 1 isr 1"},
		{logs + "crash 1 2 3", "[1 2 3] leader 3 epoch 1 isr 3 electable 1',2'"},
		{logs + "isr 1 2; crash 1 2 3", "[1 2 3] leader 2 epoch 1 isr 2 electable 1'"},
		{"log 1 0 5 & log 2 0 5 & log 3 -1 0; crash 1 2 3", "[1 2 3] leader 1 epoch 1 isr 1 electable 2',3'"},
		{logs + "expire 1 2 3; crash 2 3", "[1 2 3] leader -1 epoch 1 isr 1,2',3'"},
		{"log 2 0 5 & log 3 0 5; crash 1 2 3", "[1 2 3] leader -1 epoch 0 isr 1',2',3'"},
		// The winner loses its tail in a second crash, and the others have not caught up.
		{logs + "crash 1 2 3; log 3 0 10 & crash 3", "[1 2 3] leader 2 epoch 2 isr 2 electable 1',3'"},
		{logs + "crash 1 2 3; expire 3", "[1 2 3] leader -1 epoch 2 isr 3 electable 1',2'"},
	})
}

func TestUncleanElections(t *testing.T) {
	const (
		logs  = "log 1 0 90 & log 2 0 50 & log 3 0 60;"
		allow = "set unclean.leader.election.enable true"
	)
	playAll(t, [][2]string{
		{logs + "isr 1; expire 1", "[1 2 3] leader -1 epoch 1 isr 1"},
		{logs + "isr 1; expire 1;" + allow, "[1 2 3] leader 3 epoch 2 isr 3 unclean"},
		{logs + "isr 1; expire 1; default unclean.leader.election.enable true", "[1 2 3] leader 3 epoch 2 isr 3 unclean"},
		{logs + "isr 1; expire 1; force", "[1 2 3] leader 3 epoch 2 isr 3 unclean"},
		{logs + allow + "; isr 1 2; expire 1", "[1 2 3] leader 2 epoch 1 isr 2 electable 1"},
		{logs + allow + "; isr 1; stop 1", "[1 2 3] leader 1 epoch 0 isr 1"},
		{logs + allow + "; isr 1 2; crash 1 2", "[1 2 3] leader 1 epoch 1 isr 1 electable 2'"},
		{logs + "expire 1 2 3; crash 2 3; force", "[1 2 3] leader 3 epoch 2 isr 3 unclean"},
		{"log 2 0 5; isr 1; expire 1; force", "[1 2 3] leader 2 epoch 2 isr 2 unclean"},
		{"isr 1; expire 1 3; force", "[1 2 3] leader 2 epoch 2 isr 2 unclean"},
		{"isr 1; expire 1; force", "[1 2 3] leader -1 epoch 1 isr 1 ELIGIBLE_LEADERS_NOT_AVAILABLE"},
		{"expire 1 2 3; force", "[1 2 3] leader -1 epoch 1 isr 1,2,3 ELIGIBLE_LEADERS_NOT_AVAILABLE"},
		{"force", "[1 2 3] leader 1 epoch 0 isr 1,2,3 ELECTION_NOT_NEEDED"},
		{"expire 1 & force", "[1 2 3] leader 2 epoch 1 isr 2,3"},
	})
}

func TestReassignments(t *testing.T) {
	const unmoved = "[1 2 3] leader 1 epoch 0 isr 1,2,3 "
	playAll(t, [][2]string{
		{"move", unmoved + "INVALID_REPLICA_ASSIGNMENT"},
		{"move 1 2 9", unmoved + "INVALID_REPLICA_ASSIGNMENT"},
		{"move 1 2 2", unmoved + "INVALID_REPLICA_ASSIGNMENT"},
		{"move 1 2", unmoved + "INVALID_REPLICATION_FACTOR"},
		{"cancel", unmoved + "NO_REASSIGNMENT_IN_PROGRESS"},

		{"expire 2 3; move 3 2 1", "[3 2 1] leader 1 epoch 0 isr 1 electable 2,3"},
		{"move 4 1 2", "[4 1 2 3] leader 1 epoch 0 isr 1,2,3 +[4] -[3]"},
		{"move 4 1 2; isr 1 2 3 4", "[4 1 2] leader 1 epoch 1 isr 1,2,4"},
		{"move 4 5 2; isr 1 2 3 4", "[4 5 2 1 3] leader 1 epoch 0 isr 1,2,3,4 +[4 5] -[1 3]"},
		{"move 4 5 2; isr 1 2 3 4 5", "[4 5 2] leader 4 epoch 1 isr 2,4,5"},
		{"move 4 1 2; isr 1 2 3 4 & crash 4", "[4 1 2 3] leader 1 epoch 0 isr 1,2,3 +[4] -[3]"},
		{"expire 2 3; move 1 2 4; isr 1 4", "[1 2 4] leader 1 epoch 1 isr 1,4"},
		{"expire 2 3; move 2 3 4; isr 1 4", "[2 3 4 1] leader 1 epoch 0 isr 1,4 +[4] -[1]"},
		{"expire 1 2 3; move 1 4 5; log 4 -1 0; force; isr 4 5", "[1 4 5] leader 4 epoch 3 isr 4,5 unclean"},

		{"resize 3 2", "[3 2] leader 3 epoch 1 isr 2,3"},
		{"set min.insync.replicas 1; expire 2; resize 1 2", "[1 2 3] leader 1 epoch 0 isr 1,3 +[] -[3]"},
		{"resize 1; resize 1 2 3; isr 1 2", "[1 2 3] leader 1 epoch 1 isr 1,2 +[2 3] -[]"},
		{"resize 1; resize 1 2 3; isr 1 2; expire 2", "[1 2 3] leader 1 epoch 1 isr 1 +[2 3] -[]"},
		{"resize 1 2 3 4; move 1 2 3 5", "[1 2 3 5] leader 1 epoch 1 isr 1,2,3 +[5] -[]"},
		{"expire 2; expire 3; resize 1; restart 3; resize 1 3; expire 1", "[1 3] leader -1 epoch 2 isr 1 +[3] -[]"},

		{"move 1 2 4; move 1 2 5", "[1 2 5 3] leader 1 epoch 1 isr 1,2,3 +[5] -[3]"},
		{"move 1 2 4; move 1 2 4", "[1 2 4 3] leader 1 epoch 0 isr 1,2,3 +[4] -[3]"},
		{"move 1 2 4; move 3 2 1", "[3 2 1] leader 1 epoch 1 isr 1,2,3"},
		{"move 1 4 5; isr 1 4; move 1 2 5", "[1 2 5 3 4] leader 1 epoch 0 isr 1,4 +[5] -[3 4]"},

		{"move 3 4 5; isr 1 2 3 4; cancel", "[1 2 3] leader 1 epoch 1 isr 1,2,3"},
		{"move 4 5 3; isr 1 2 3 4; prefer; cancel", "[1 2 3] leader 1 epoch 2 isr 1,2,3"},
		{"move 4 5 3; expire 1 2 3; cancel", "[1 2 3] leader -1 epoch 2 isr 1,2,3"},
		{"move 4 5 3; isr 1 4; expire 1; cancel", "[4 5 3 1 2] leader 4 epoch 1 isr 4 electable 1 +[4 5] -[1 2] INVALID_REPLICA_ASSIGNMENT"},
		{"move 4 5 3; isr 1 4; crash 1; cancel", "[4 5 3 1 2] leader 4 epoch 1 isr 4 electable 1' +[4 5] -[1 2] INVALID_REPLICA_ASSIGNMENT"},
		{"move 4 5 3; isr 1 4; expire 1; revive 1; cancel", "[1 2 3] leader 1 epoch 2 isr 1"},
		{"move 4 5 3; isr 1 4; expire 1 2; set unclean.leader.election.enable true; cancel", "[1 2 3] leader 3 epoch 3 isr 3 unclean"},
	})
}

func TestAnISRChangeCostsNoWorkOnOtherPartitions(t *testing.T) {
	s, settings := metatest.New(), defaults(t)
	for id := range int32(3) {
		s.Start(id, false)
	}
	s.Create("busy", []int32{0, 1})
	s.Create("offline", slices.Repeat([][]int32{{2}}, 1000)...)
	s.Expire(2)
	s.Transit(NewPlanner(s.Image, settings).Repairs(nil)...)
	settled := s.Image
	shrink := settled.Topic("busy").Transition(0)
	shrink.ISR = shrink.ISR[:1]
	s.Transit(shrink)
	pl := NewPlanner(s.Image, settings)
	if transitions := pl.Repairs(settled); len(transitions) > 0 || pl.Leaderless {
		t.Errorf("%d transitions; looked at the partitions without a leader: %v", len(transitions), pl.Leaderless)
	}
}
