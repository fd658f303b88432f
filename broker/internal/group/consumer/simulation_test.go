package consumer

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
)

var (
	topicNames = []string{"a", "b", "c"}

	errTwoOwners = errors.New("a partition has two owners")
	errUnsettled = errors.New("the group has not settled")
	errMisloaded = errors.New("the records do not give the same group")
)

func TestNoPartitionEverHasTwoOwnersAndTheGroupSettles(t *testing.T) {
	seeds := uint64(20)
	if os.Getenv("FIRN_TEST_FULL") == "1" {
		seeds = 1000
	}
	for seed := range seeds {
		if err := simulate(t, seed, func(*Group) {}); err != nil {
			t.Fatalf("seed %d: %v", seed, err)
		}
	}
}

func TestTheSimulationNoticesABrokenGroup(t *testing.T) {
	for name, tc := range map[string]struct {
		sabotage func(*Group)
		want     error
	}{
		"it forgets who holds what":   {func(g *Group) { clear(g.holders) }, errTwoOwners},
		"it misses changes to topics": {func(g *Group) { g.checked = g.cfg.Topics().Version() }, errUnsettled},
		"it changes without a record": {func(g *Group) { g.assignment.detail = 0 }, errMisloaded},
	} {
		for seed := uint64(0); !errors.Is(simulate(t, seed, tc.sabotage), tc.want); seed++ {
			if seed == 200 {
				t.Fatalf("%s: no run ended with %q", name, tc.want)
			}
		}
	}
}

type simulation struct {
	*rig
	random  *rand.Rand
	models  []*model
	started int
}

// simulate runs six clients, two of them static, through trouble and then calm.
// sabotage is called before each move.
func simulate(t *testing.T, seed uint64, sabotage func(*Group)) error {
	s := &simulation{rig: newRig(t), random: rand.New(rand.NewPCG(seed, 0))}
	s.timing.Assignment = pick(s.random, 0, 3*time.Second)
	for _, instance := range []string{"", "", "", "", "i", "j"} {
		s.models = append(s.models, &model{instance: instance})
	}
	for range 500 {
		sabotage(s.Group)
		if err := errors.Join(s.trouble(), s.checkOwners()); err != nil {
			return err
		}
	}
	s.refusal = nil
	for range 20 { // long enough for the sessions of those that crashed to end
		s.pass(s.timing.Heartbeat)
		for _, m := range s.models {
			sabotage(s.Group)
			m.catchUp()
			if err := errors.Join(s.heartbeat(m, false), s.checkOwners()); err != nil {
				return err
			}
		}
	}
	return errors.Join(s.checkSettled(), s.reload())
}

// trouble makes one move.
func (s *simulation) trouble() error {
	s.refusal = nil
	if s.random.IntN(15) == 0 {
		s.refusal = kerr.NotCoordinator
	}
	switch m, dice := pick(s.random, s.models...), s.random.IntN(100); {
	case m.id == "":
		s.started++
		m.id = fmt.Sprint("m", s.started)
		m.abandon()
		m.subscribe(s.random)
	case dice < 50:
		return s.heartbeat(m, dice < 5)
	case dice < 75:
		m.catchUp()
	case dice < 87:
		s.pass(time.Duration(pick(s.random, 1, 1, 1, 1, 2, 2, 5, 15)) * time.Second)
	case dice < 90:
		m.subscribe(s.random)
	case dice < 93:
		s.stop(m, dice == 90)
	case dice < 97:
		name := pick(s.random, topicNames...)
		s.cluster.set(name, pick(s.random, 0, s.cluster.topics[name].Partitions+1, s.cluster.topics[name].Partitions+3))
	default:
		return s.reload()
	}
	return nil
}

func (s *simulation) heartbeat(m *model, loseAnswer bool) error {
	if m.id == "" {
		return nil
	}
	resp, err := s.send(m.heartbeat())
	if loseAnswer {
		resp, err = response{}, kerr.RequestTimedOut
	}
	return m.hear(s.clock, resp, err)
}

func (s *simulation) pass(d time.Duration) {
	s.wait(d)
	for _, m := range s.models {
		m.checkTime(s.clock)
	}
}

func (s *simulation) stop(m *model, crash bool) {
	req := beat(m.id, leaveEpoch)
	if m.instance != "" {
		req = as(beat(m.id, awayEpoch), m.instance)
	}
	m.id = ""
	if m.abandon(); !crash {
		_, _ = s.send(req) // It is gone whatever the answer.
	}
}

// reload fails over to a successor that finds some of the log compacted.
func (s *simulation) reload() error {
	s.compact(pick(s.random, 0, s.random.IntN(len(s.log)+1), len(s.log)))
	was := durable(s.Group)
	if s.Group = s.load(); !slices.Equal(durable(s.Group), was) {
		return fmt.Errorf("%w:\n got %v\nwant %v", errMisloaded, durable(s.Group), was)
	}
	return nil
}

// durable prints all that a successor must know.
func durable(g *Group) []string {
	lines := []string{fmt.Sprint(g.current, g.assignment, len(g.statics))}
	for _, m := range g.roster() {
		lines = append(lines, fmt.Sprint(m.id, m.profile, m.target, m.holding, g.statics[m.instance] == m))
	}
	matches := map[string][]string{}
	for text, p := range g.patterns {
		matches[text] = p.matches
	}
	return append(lines, fmt.Sprint(matches, g.holders))
}

func (s *simulation) checkOwners() error {
	owners := map[partition]string{}
	for _, m := range s.models {
		for p := range m.claimed() {
			if other, taken := owners[p]; taken {
				return fmt.Errorf("%w: %s and %s have %c%d", errTwoOwners, other, m.id, p.Topic[0], p.Index)
			}
			owners[p] = m.id
		}
	}
	return nil
}

// checkSettled wants exactly the subscribed partitions read, each by a subscriber.
func (s *simulation) checkSettled() error {
	running := slices.DeleteFunc(slices.Clone(s.models), func(m *model) bool { return m.id == "" })
	if len(s.members) != len(running) || len(running) > 0 && s.State() != "Stable" {
		return fmt.Errorf("%w: it is %s with %d members, and %d run", errUnsettled, s.State(), len(s.members), len(running))
	}
	unread := 0
	for t := range s.cluster.All() {
		if slices.ContainsFunc(running, func(m *model) bool { return m.subscribes(t.Name) }) {
			unread += int(t.Partitions)
		}
	}
	for _, m := range running {
		for _, p := range m.owned {
			if t, exists := s.cluster.WithID(p.Topic); !exists || !m.subscribes(t.Name) {
				return fmt.Errorf("%w: %s still reads %c%d", errUnsettled, m.id, p.Topic[0], p.Index)
			}
			unread--
		}
	}
	if unread != 0 {
		return fmt.Errorf("%w: %d partitions are unread", errUnsettled, unread)
	}
	return nil
}
