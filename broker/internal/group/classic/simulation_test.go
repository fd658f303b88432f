package classic

import (
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"testing"
	"time"

	"github.com/firn/firn/broker/internal/coordinator"
)

// The rules that a simulation checks.
const (
	twoPlans      = "a generation has two assignments"
	lostShare     = "a member has no part in its generation's assignment"
	staleCommit   = "a commit was taken after a later generation had its assignment"
	wronglyFenced = "an instance's only client was fenced"
	unsettled     = "the group did not settle"
)

const tick = 250 * time.Millisecond

// A simulation runs consumers through a stretch of faults, and then lets them be.
type simulation struct {
	*rig
	rand      *rand.Rand
	consumers [6]*consumer // nil where none runs; the odd ones are static
	troubled  bool
	// sabotage breaks a promise of the runtime's after each tick.
	sabotage func(*simulation)

	plans      int
	planOf     map[int32]int // by generation
	newest     int32         // the latest generation of which a member has had a share
	violations map[string]string
}

func simulate(t *testing.T, seed uint64, sabotage func(*simulation)) *simulation {
	s := &simulation{
		rig: newRig(t), rand: rand.New(rand.NewPCG(seed, 0)), sabotage: sabotage,
		planOf: map[int32]int{}, violations: map[string]string{},
	}
	s.cfg.InitialDelay = time.Duration(s.rand.IntN(2)) * initialDelay
	for range 3 {
		s.troubled = true
		s.run(3 * time.Minute)
		s.troubled, s.refusing = false, false
		s.run(4 * rebalanceTimeout)
		s.checkSettled()
	}
	return s
}

func (s *simulation) run(d time.Duration) {
	for range d / tick {
		if s.troubled {
			s.disturb()
		}
		for _, i := range s.rand.Perm(len(s.consumers)) {
			if c := s.consumers[i]; c != nil && !s.now.Before(c.pausedUntil) && !s.chance(4) {
				c.act()
			}
		}
		s.pass(tick)
		if s.sabotage != nil {
			s.sabotage(s)
		}
	}
}

func (s *simulation) chance(oneIn int) bool { return s.rand.IntN(oneIn) == 0 }
func (s *simulation) losesAnswer() bool     { return s.troubled && s.chance(20) }

func (s *simulation) disturb() {
	s.refusing = s.refusing && !s.chance(8) || s.chance(30)
	if s.chance(100) || s.state == completing && s.chance(8) {
		s.failOver()
		for _, c := range s.consumers {
			if c != nil {
				hangUp(c.joinReply)
				hangUp(c.syncReply)
			}
		}
	}
	i := s.rand.IntN(len(s.consumers))
	c := s.consumers[i]
	switch event := s.rand.IntN(150); {
	case event < 3: // starts, or restarts without a word
		s.consumers[i] = s.start(i)
	case c == nil:
	case event == 3:
		s.consumers[i] = nil
	case event == 4:
		_ = c.leave() // It goes whatever the answer.
		s.consumers[i] = nil
	case event == 5:
		c.pausedUntil = s.now.Add(time.Duration(s.rand.Int64N(int64(2 * sessionTimeout))))
	case event == 6 && c.holds != nil:
		c.holds, c.req.Protocols[0].Metadata = nil, reading(fmt.Sprint(s.rand.Int()))
	}
}

// hangUp fails a request that waits, unless its answer is on its way.
func hangUp[T any](reply *coordinator.Reply[T]) {
	if reply != nil {
		var s coordinator.Step
		var none T
		reply.Send(&s, none, nil)
		_ = s.Finish(nil, errRefused) // With a failure it applies nothing.
	}
}

// start returns a consumer that has both protocols, since a successor would refuse one
// that lacks the chosen.
func (s *simulation) start(i int) *consumer {
	protocols := [][]string{{"range", "sticky"}, {"sticky", "range"}}[s.rand.IntN(2)]
	a := s.dynamic(fmt.Sprint(i), protocols...)
	a.req.Version = int16(s.rand.IntN(10))
	if i%2 == 1 {
		a.req.Version, a.req.InstanceID = 8+int16(s.rand.IntN(2)), &a.name
	}
	return &consumer{actor: a, sim: s}
}

func (s *simulation) violate(rule, format string, args ...any) {
	if s.violations[rule] == "" {
		s.violations[rule] = fmt.Sprintf(format, args...)
	}
}

func (s *simulation) checkShare(c *consumer) {
	if plan, ok := s.planOf[c.generation]; ok && plan != c.holds.plan {
		s.violate(twoPlans, "generation %d has the plans %d and %d", c.generation, plan, c.holds.plan)
	}
	s.planOf[c.generation], s.newest = c.holds.plan, max(s.newest, c.generation)
}

func (s *simulation) checkCommit(c *consumer, err error) {
	if err == nil && c.generation < s.newest {
		s.violate(staleCommit, "%s in generation %d, after %d", c.name, c.generation, s.newest)
	}
}

// checkSettled wants the consumers that run to hold all parts of one plan, and the
// log to say the same.
func (s *simulation) checkSettled() {
	running := slices.DeleteFunc(slices.Clone(s.consumers[:]), func(c *consumer) bool { return c == nil })
	parts := map[int]bool{}
	for _, c := range running {
		if c.holds != nil && c.generation == s.generation && c.holds.count == len(running) {
			parts[c.holds.index] = true
		}
	}
	saved := s.lastRecord()
	if len(parts) != len(running) || len(saved.Members) != len(running) || saved.Generation != s.generation || s.state != stable && s.state != empty {
		s.violate(unsettled, "it is %s in generation %d, and %d of %d consumers have their part; the log has generation %d with %d members",
			s.State(), s.generation, len(parts), len(running), saved.Generation, len(saved.Members))
	}
}

func TestAGroupSettlesAndNoGenerationHasTwoAssignments(t *testing.T) {
	seeds := uint64(100)
	if os.Getenv("FIRN_TEST_FULL") != "" {
		seeds = 2000
	}
	generations := 0
	for seed := range seeds {
		s := simulate(t, seed, nil)
		if len(s.violations) > 0 {
			t.Fatalf("seed %d: %v", seed, s.violations)
		}
		generations += len(s.planOf)
	}
	if generations < 10*int(seeds) {
		t.Errorf("only %d generations had an assignment in %d runs", generations, seeds)
	}
}

func TestTheSimulationNoticesABrokenPromise(t *testing.T) {
	loseLastWrite := func(s *simulation) {
		if s.troubled && len(s.log) > 1 && s.chance(10) {
			s.log = s.log[:len(s.log)-1]
		}
	}
	for rule, sabotage := range map[string]func(*simulation){
		twoPlans:      loseLastWrite,
		staleCommit:   loseLastWrite,
		wronglyFenced: loseLastWrite,
		unsettled:     func(s *simulation) { s.due = time.Time{} },
		lostShare: func(s *simulation) {
			for _, m := range s.members {
				m.assignment = nil
			}
		},
	} {
		noticed := false
		for seed := uint64(0); seed < 100 && !noticed; seed++ {
			noticed = simulate(t, seed, sabotage).violations[rule] != ""
		}
		if !noticed {
			t.Errorf("no run found that %s", rule)
		}
	}
}
