package cli

import (
	"fmt"
	"io"
	"slices"

	"github.com/firn/firn/broker/internal/balance"
	"github.com/firn/firn/broker/internal/status"
)

func (s *survey) brokersToPlan() []balance.Broker {
	brokers, absent := make([]balance.Broker, len(s.Brokers)), s.absent()
	for i, b := range s.Brokers {
		brokers[i] = balance.Broker{ID: b.ID, Rack: b.Rack, Down: slices.Contains(absent, b.ID)}
	}
	return brokers
}

// toPlan takes a move that is under way as made, unless it waits for a broker
// that is absent. A partition without a leader stays: there is nothing to copy from.
func toPlan(p status.Placement, absent []int32) balance.Partition {
	planned := balance.Partition{Topic: p.Topic, Replicas: p.Target(), Factor: len(p.Target()), Fixed: p.Offline()}
	if shares(p.Adding(), absent) && !p.Offline() {
		planned.Replicas = p.Move.From
	}
	return planned
}

func reviveAdvice(offline []status.Placement) string {
	return "The election is " + awaited(offline) + ". Start what is down, with an empty log dir if its disk is lost, and run the command again"
}

// move is a partition, and the replicas that it is to have.
type move struct {
	status.Placement
	to []int32
}

// fresh reports whether the cluster has yet to be told of the move.
func (m move) fresh() bool { return !slices.Equal(m.to, m.Target()) }

// movesTo lists the moves that reach a goal: new ones, and those under way.
func (s *survey) movesTo(g goal) (moves []move, err error) {
	targets, err := g.plan(s)
	for i, to := range targets {
		if m := (move{s.Partitions[i], to}); m.fresh() || m.Move != nil && g.concerns(m.Placement) && !m.Offline() {
			moves = append(moves, m)
		}
	}
	return moves, err
}

// origin returns the replicas that a partition had before any move under way.
func origin(p status.Placement) []int32 {
	if p.Move != nil {
		return p.Move.From
	}
	return p.Replicas
}

// toCopy estimates the bytes that some new replicas lack. They begin at the
// tiered end, and records are taken to be of one size.
func (l leader) toCopy(replicas []int32) (bytes int64) {
	held := l.Local.End - l.Local.Start
	for _, id := range replicas {
		if from := max(l.Local.Start, l.Remote.End, l.ends[id]); from < l.Local.End {
			bytes += int64(float64(l.Local.Bytes) * float64(l.Local.End-from) / float64(held))
		}
	}
	return bytes
}

// newcomers returns the brokers of a target that have yet to copy the partition.
func newcomers(p status.Placement, to []int32) []int32 {
	return status.Without(status.Without(to, origin(p)), p.InSync)
}

var moveHeading = []string{"TOPIC", "PARTITION", "FROM", "TO", "TO COPY"}

func moveRow(p status.Placement, to []int32, leaders map[partitionID]leader) []string {
	size := "?"
	if l, ok := leaders[idOf(p)]; ok {
		size = roughSize(l.toCopy(newcomers(p, to)))
	}
	return []string{p.Topic, decimal(p.Index), brokerList(origin(p)), brokerList(to), size}
}

type movePlanJSON struct {
	DryRun bool              `json:"dry_run"`
	Moves  []plannedMoveJSON `json:"moves"`
}

type plannedMoveJSON struct {
	Topic     string  `json:"topic"`
	Partition int32   `json:"partition"`
	From      []int32 `json:"from"`
	To        []int32 `json:"to"`
	Bytes     *int64  `json:"bytes_to_copy"` // an estimate; nil if the leader did not answer
}

func (s *survey) movesJSON(moves []move, dryRun bool) movePlanJSON {
	plan, leaders := movePlanJSON{dryRun, make([]plannedMoveJSON, len(moves))}, s.leaders()
	for i, m := range moves {
		plan.Moves[i] = plannedMoveJSON{m.Topic, m.Index, origin(m.Placement), m.to, nil}
		if l, ok := leaders[idOf(m.Placement)]; ok {
			plan.Moves[i].Bytes = new(l.toCopy(newcomers(m.Placement, m.to)))
		}
	}
	return plan
}

// writePlan sums the moves up and shows what they do to each broker. It lists
// them too if asked.
func (s *survey) writePlan(out io.Writer, moves []move, listed bool) error {
	leaders, list := s.leaders(), table{moveHeading}
	targets := make(map[partitionID][]int32, len(moves))
	var copies, underWay int
	var bytes int64
	for _, m := range moves {
		id, adding := idOf(m.Placement), newcomers(m.Placement, m.to)
		targets[id], copies, bytes = m.to, copies+len(adding), bytes+leaders[id].toCopy(adding)
		if !m.fresh() {
			underWay++
		}
		list.add(moveRow(m.Placement, m.to, leaders)...)
	}
	fmt.Fprintf(out, "%s to reassign, with %s and about %s to copy.", count(len(moves), "partition"), count(copies, "new replica"), roughSize(bytes))
	if underWay > 0 {
		fmt.Fprintf(out, " %d %s under way already.", underWay, plural(underWay, "is", "are"))
	}
	fmt.Fprint(out, "\n\n")
	if listed {
		if err := list.write(out); err != nil {
			return err
		}
		fmt.Fprintln(out)
	}
	err := s.sharesTable(targets).write(out)
	fmt.Fprintln(out)
	return err
}

// sharesTable shows each broker's share before and after some moves.
func (s *survey) sharesTable(targets map[partitionID][]int32) table {
	type share struct{ replicas, preferred int }
	before, after := make(map[int32]share), make(map[int32]share)
	tally := func(shares map[int32]share, ids []int32) {
		for i, id := range ids {
			has := shares[id]
			if has.replicas++; i == 0 {
				has.preferred++
			}
			shares[id] = has
		}
	}
	for _, p := range s.Partitions {
		tally(before, origin(p))
		if to, ok := targets[idOf(p)]; ok {
			tally(after, to)
		} else {
			tally(after, p.Target())
		}
	}
	rows := table{{"BROKER", "REPLICAS", "PREFERRED LEADERS"}}
	for _, b := range s.Brokers {
		was, will := before[b.ID], after[b.ID]
		rows.add(decimal(b.ID), fmt.Sprintf("%d -> %d", was.replicas, will.replicas), fmt.Sprintf("%d -> %d", was.preferred, will.preferred))
	}
	return rows
}
