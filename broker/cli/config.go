package cli

import "github.com/spf13/cobra"

func configCommand() *cobra.Command {
	return group("config", "Check settings", configCheckCommand())
}
