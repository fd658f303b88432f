package cli

import (
	"errors"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"
)

func clusterCommand() *cobra.Command {
	return group("cluster", "Inspect a cluster, and move partitions between its brokers",
		clusterStatusCommand(), clusterRebalanceCommand(), clusterDrainCommand(), clusterRemoveCommand(), clusterMoveMetadataCommand())
}

func parseBroker(text string) (int32, error) {
	id, err := strconv.ParseUint(strings.TrimSpace(text), 10, 31)
	if err != nil {
		return 0, errors.New("a broker's id is its node.id, a number that 'firn cluster status' shows")
	}
	return int32(id), nil
}

// parseBrokers reads arguments that name at least one broker, and sorts them.
func parseBrokers(cmd *cobra.Command, args []string) (ids []int32, err error) {
	if len(args) == 0 {
		return nil, usagef("name a broker by its id, as in '%s 3'", cmd.CommandPath())
	}
	for text := range strings.SplitSeq(strings.Join(args, ","), ",") {
		id, err := parseBroker(text)
		if err != nil {
			return nil, usagef("invalid argument %q: %w", text, err)
		}
		ids = append(ids, id)
	}
	slices.Sort(ids)
	return slices.Compact(ids), nil
}
