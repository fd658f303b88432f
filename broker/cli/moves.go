package cli

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync/atomic"
	"time"

	"github.com/spf13/cobra"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/firn/firn/broker/internal/status"
)

const movesHelp = `The cluster is given all the moves at once, and goes on with them if this command
ends. Run it again to follow them, clear the throttle and elect the preferred leaders.`

const (
	// partitionsAtOnce keeps a request small, and quick for the broker to commit.
	partitionsAtOnce = 1000
	// The pause between two looks at the progress grows from the first to the longest.
	firstPause, longestPause = 50 * time.Millisecond, 2 * time.Second
	// reminder is how long progress goes unprinted while no move ends.
	reminder = 10 * time.Second
)

// goal is what a drain or a rebalance is after.
type goal interface {
	// check refuses names and ids that the cluster does not have.
	check(context.Context, *client, *survey) error
	// plan returns the replicas that each partition of the survey should have.
	plan(*survey) ([][]int32, error)
	// concerns reports whether a partition's move is one to wait for.
	concerns(status.Placement) bool
	// elects reports whether a partition is to end with its preferred leader.
	elects(status.Placement) bool
	// conclude says that the goal is reached, or fails with what is left to do.
	conclude(*client, *survey) error
}

// mover takes a cluster to a goal. It keeps nothing that a later run would need.
type mover struct {
	*client
	goal     goal
	dryRun   bool
	json     bool
	throttle throttle
}

// moveCommand gives cmd the flags and the body that drain and rebalance share.
func moveCommand(cmd *cobra.Command, g goal) *cobra.Command {
	m := &mover{goal: g}
	cmd.Flags().BoolVar(&m.dryRun, "dry-run", false, "list the moves, and change nothing")
	cmd.Flags().Func("throttle", "copy at most this `size` a second to or from each broker, until the moves end", m.throttle.setRate)
	offerJSON(cmd, &m.json)
	return streaming(cmd, func(ctx context.Context, c *client, _ []string) error {
		m.client = c
		result := c.out
		if m.json {
			c.out = c.log // what is said along the way becomes notes
		}
		plan, err := m.run(ctx)
		if err != nil || !m.json {
			return err
		}
		return emitJSON(result, plan)
	})
}

// step runs something that can safely be repeated until it works, is refused or
// the timeout has passed. Brokers may stop and start during a long run.
func (m *mover) step(ctx context.Context, try func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, m.timeout)
	defer cancel()
	passing := func(err error) bool {
		return kerr.IsRetriable(err) || !errors.As(err, new(*kerr.Error))
	}
	return retry(ctx, passing, func() error { return try(ctx) })
}

func (m *mover) look(ctx context.Context) (s *survey, err error) {
	err = m.step(ctx, func(ctx context.Context) (err error) {
		s, err = m.survey(ctx, nil)
		return err
	})
	return s, err
}

func (m *mover) run(ctx context.Context) (movePlanJSON, error) {
	s, moves, err := m.prepare(ctx)
	if err != nil {
		return movePlanJSON{}, err
	}
	return s.movesJSON(moves, m.dryRun), m.pursue(ctx, s, moves)
}

func (m *mover) pursue(ctx context.Context, s *survey, moves []move) (err error) {
	if offline := those(s.Partitions, func(p status.Placement) bool { return p.Offline() && m.goal.concerns(p) }); len(offline) > 0 {
		writeLines(m.log, []string{"Note: " + partitionsNamed(offline) + " cannot move without a leader; " + awaited(offline) + "."})
	}
	if len(moves) == 0 {
		fmt.Fprintln(m.out, "There is nothing to reassign.")
	} else if err := s.writePlan(m.out, moves, m.dryRun); err != nil {
		return err
	}
	if m.dryRun {
		fmt.Fprintln(m.out, "This was a dry run: nothing has changed.")
		return nil
	}
	if s, err = m.carryOut(ctx, s, moves); err != nil {
		//nolint:errorlint // explained already
		return fmt.Errorf("%v\nThe cluster goes on with the moves that it has been given. Run the command again to finish", m.explain(err))
	}
	return m.goal.conclude(m.client, s)
}

func (m *mover) prepare(ctx context.Context) (*survey, []move, error) {
	ctx, cancel := context.WithTimeout(ctx, m.timeout)
	defer cancel()
	s, err := m.survey(ctx, nil)
	if err != nil {
		return nil, nil, err
	}
	if err := m.goal.check(ctx, m.client, s); err != nil {
		return nil, nil, err
	}
	if !m.dryRun && !slices.ContainsFunc(s.Reports, func(r status.Report) bool { return r.Cluster.EtcdError == "" }) {
		return nil, nil, fmt.Errorf("nothing can be reassigned without etcd: %s", s.EtcdError)
	}
	for _, id := range slices.Sorted(maps.Keys(s.Silent)) {
		writeLines(m.log, []string{fmt.Sprintf("Note: broker %d does not answer, and counts as down: %v", id, s.Silent[id])})
	}
	moves, err := s.movesTo(m.goal)
	return s, moves, err
}

// carryOut returns the cluster as it is afterwards.
func (m *mover) carryOut(ctx context.Context, s *survey, moves []move) (*survey, error) {
	if err := m.step(ctx, func(ctx context.Context) error { return m.throttle.impose(ctx, m.client, s, moves) }); err != nil {
		return nil, err
	}
	for some := range slices.Chunk(slices.DeleteFunc(slices.Clone(moves), func(m move) bool { return !m.fresh() }), partitionsAtOnce) {
		if err := m.step(ctx, func(ctx context.Context) error { return m.submit(ctx, some) }); err != nil {
			return nil, err
		}
	}
	if err := m.follow(ctx, moves); err != nil {
		return nil, err
	}
	s, err := m.look(ctx)
	if err != nil {
		return nil, err
	}
	if err := m.step(ctx, func(ctx context.Context) error { return m.throttle.lift(ctx, m.client, s) }); err != nil {
		return nil, err
	}
	if err := m.elect(ctx, s); err != nil {
		return nil, err
	}
	if astray := s.astray(moves); len(astray) > 0 {
		return nil, fmt.Errorf("the reassignment of %s was cancelled or changed by someone else", partitionsNamed(astray))
	}
	return s, nil
}

func (m *mover) submit(ctx context.Context, moves []move) error {
	var ask kadm.AlterPartitionAssignmentsReq
	for _, move := range moves {
		ask.Assign(move.Topic, move.Index, move.to)
	}
	results, err := m.admin.AlterPartitionAssignments(ctx, ask)
	for _, r := range results.Sorted() {
		if r.Err != nil && !errors.Is(r.Err, kerr.UnknownTopicOrPartition) { // deleted just now
			return fmt.Errorf("cannot reassign %s: %w", partitionID{r.Topic, r.Partition}, brokerError{r.Err, r.ErrMessage})
		}
	}
	return err
}

// follow prints the progress of some moves until none is under way.
func (m *mover) follow(ctx context.Context, moves []move) error {
	pending := make(map[partitionID]bool, len(moves))
	for _, move := range moves {
		pending[idOf(move.Placement)] = true
	}
	var latest atomic.Pointer[string]
	latest.Store(new(progress(0, len(moves), 0)))
	stop, live := m.showProgress(func(time.Duration) string { return *latest.Load() })
	defer stop()
	var printed time.Time
	var obstacles []string
	for pause := firstPause; len(pending) > 0; pause = min(pause*5/4, longestPause) {
		if err := sleep(ctx, pause); err != nil {
			return err
		}
		s, err := m.look(ctx)
		if err != nil {
			return err
		}
		s.Partitions = those(s.Partitions, func(p status.Placement) bool { return p.Move != nil && pending[idOf(p)] })
		had, leaders := len(pending), s.leaders()
		clear(pending)
		var bytes int64
		for _, p := range s.Partitions {
			pending[idOf(p)], bytes = true, bytes+leaders[idOf(p)].toCopy(newcomers(p, p.Move.To))
		}
		latest.Store(new(progress(len(moves)-len(pending), len(moves), bytes)))
		if len(pending) == 0 || !live && (len(pending) < had || time.Since(printed) >= reminder) {
			printed = time.Now()
			fmt.Fprintln(m.log, *latest.Load())
		}
		now := slices.Concat(s.etcdProblems(), s.stuckMoves(), partitionProblems(those(s.Partitions, status.Placement.Offline)))
		if !slices.Equal(now, obstacles) {
			obstacles = now
			writeLines(m.log, obstacles)
		}
	}
	return nil
}

func progress(done, total int, bytesLeft int64) string {
	line := fmt.Sprintf("%d of %s reassigned", done, count(total, "partition"))
	if bytesLeft > 0 {
		line += "; about " + roughSize(bytesLeft) + " still to copy"
	}
	return line + "."
}

// astray returns the partitions that still exist, and are not where their moves led.
func (s *survey) astray(moves []move) []status.Placement {
	targets := make(map[partitionID][]int32, len(moves))
	for _, m := range moves {
		targets[idOf(m.Placement)] = m.to
	}
	return those(s.Partitions, func(p status.Placement) bool {
		to, moved := targets[idOf(p)]
		return moved && !slices.Equal(p.Replicas, to)
	})
}

// elect gives partitions to their preferred leaders, where those are in sync.
func (m *mover) elect(ctx context.Context, s *survey) error {
	absent := s.absent()
	waiting := those(s.Partitions, func(p status.Placement) bool {
		return m.goal.elects(p) && p.Move == nil && !p.Offline() && p.Leader != p.Replicas[0] && !slices.Contains(absent, p.Replicas[0])
	})
	var behind []status.Placement
	for some := range slices.Chunk(waiting, partitionsAtOnce) {
		var ask kadm.TopicsSet
		for _, p := range some {
			ask.Add(p.Topic, p.Index)
		}
		var results kadm.ElectLeadersResults
		err := m.step(ctx, func(ctx context.Context) (err error) {
			results, err = m.admin.ElectLeaders(ctx, kadm.ElectPreferredReplica, ask)
			for _, p := range some {
				r := results[p.Topic][p.Index]
				if r.Err != nil && !slices.Contains([]error{kerr.ElectionNotNeeded, kerr.PreferredLeaderNotAvailable, kerr.UnknownTopicOrPartition}, r.Err) {
					return fmt.Errorf("cannot elect the leader of %s: %w", idOf(p), brokerError{r.Err, r.ErrMessage})
				}
			}
			return err
		})
		if err != nil {
			return err
		}
		behind = append(behind, those(some, func(p status.Placement) bool {
			return errors.Is(results[p.Topic][p.Index].Err, kerr.PreferredLeaderNotAvailable)
		})...)
	}
	if elected := len(waiting) - len(behind); elected > 0 {
		fmt.Fprintf(m.out, "Elected the preferred leader of %s.\n", count(elected, "partition"))
	}
	if len(behind) > 0 {
		writeLines(m.log, []string{"Note: the preferred leader of " + partitionsNamed(behind) + " is not in sync, and cannot lead yet."})
	}
	return nil
}
