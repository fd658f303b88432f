package cli

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"
)

// selection is which of a topic's records to print, from a broker or from a bucket.
type selection struct {
	from       target
	partitions []int32 // empty: all
	count      int64   // 0: no limit
	committed  bool    // read_committed
}

func (s *selection) offer(cmd *cobra.Command) {
	cmd.Flags().Func("from", "`where` to begin in each partition: start, end, an offset, a time, or a duration ago such as -2h (default start)", setPlace(&s.from))
	cmd.Flags().FuncP("partition", "p", "read only the partitions with these `numbers`, as in 0,2", addPartitions(&s.partitions))
	cmd.Flags().Int64VarP(&s.count, "count", "n", 0, "stop after this `number` of records")
}

// setPlace returns the function of a flag that takes a place in each partition.
func setPlace(place *target) func(text string) error {
	return func(text string) (err error) {
		if *place, err = parseTarget(text, time.Now()); errors.Is(err, errSignedOffset) {
			return fmt.Errorf("%w; write start, end or an offset, or a duration with its unit, as in -5m", err)
		}
		return err
	}
}

func (s *selection) setIsolation(text string) error {
	switch strings.ReplaceAll(strings.ToLower(strings.TrimSpace(text)), "-", "_") {
	case "read_committed":
		s.committed = true
	case "read_uncommitted":
		s.committed = false
	default:
		return errors.New("write read_committed or read_uncommitted")
	}
	return nil
}

// addPartitions returns the function of a flag that takes partitions' numbers.
func addPartitions(partitions *[]int32) func(list string) error {
	return func(list string) error {
		for text := range strings.SplitSeq(list, ",") {
			index, err := parsePartition(text)
			if err != nil {
				return err
			}
			*partitions = append(*partitions, index)
		}
		return nil
	}
}
