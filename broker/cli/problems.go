package cli

import (
	"fmt"

	"github.com/firn/firn/broker/internal/status"
)

const namesShown = status.NamesShown

var (
	partitionsNamed = status.Named
	awaited         = status.Awaited
)

func problemf(format string, args ...any) string { return "PROBLEM: " + fmt.Sprintf(format, args...) }

// marked puts a mark before each of some texts.
func marked(mark string, texts []string) (lines []string) {
	for _, text := range texts {
		lines = append(lines, mark+text)
	}
	return lines
}

func flagged(problems []string) []string { return marked("PROBLEM: ", problems) }

func partitionProblems(partitions []status.Placement) []string {
	return flagged(status.PartitionProblems(partitions))
}

func moveNotes(partitions []status.Placement) []string {
	if some := those(partitions, moving); len(some) > 0 {
		return []string{"Being reassigned: " + partitionsNamed(some)}
	}
	return nil
}

func (s *survey) buckets() []string      { return marked("Bucket: ", s.Buckets()) }
func (s *survey) etcdProblems() []string { return flagged(s.EtcdProblems()) }
func (s *survey) stuckMoves() []string   { return flagged(s.StuckMoves()) }
func (s *survey) tierProblems() []string { return flagged(s.TierProblems(false)) }
