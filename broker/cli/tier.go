package cli

import "github.com/spf13/cobra"

func tierCommand() *cobra.Command {
	return group("tier", "Look into tiered storage", tierStatusCommand(), tierCheckCommand(), tierVerifyCommand(), tierLsCommand(), tierCatCommand())
}
