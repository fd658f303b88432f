package cli

import "github.com/spf13/cobra"

func clusterCommand() *cobra.Command {
	return group("cluster", "Inspect a cluster, and move partitions between its brokers")
}
