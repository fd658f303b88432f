package cli

import "github.com/spf13/cobra"

func retentionCommand() *cobra.Command {
	return group("retention", "See what retention will do", retentionExplainCommand())
}
