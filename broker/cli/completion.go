package cli

import (
	"strings"

	"github.com/spf13/cobra"
)

func completionCommand() *cobra.Command {
	var bare bool
	cmd := &cobra.Command{
		Use:   "completion SHELL",
		Short: "Print a completion script for bash, zsh, fish or powershell",
		Long: `Print a script with which a shell completes commands, flags and their values, and
the names of topics and groups. Those come from the broker that the command line
names so far. Bash needs the bash-completion package.`,
		Example: `  source <(firn completion bash)
  firn completion zsh > "${fpath[1]}/_firn"
  firn completion fish > ~/.config/fish/completions/firn.fish`,
		Args: func(cmd *cobra.Command, args []string) error { return noArgs(cmd, args[min(1, len(args)):]) },
		RunE: func(cmd *cobra.Command, args []string) error {
			root, out := cmd.Root(), cmd.OutOrStdout()
			switch shell := strings.ToLower(strings.Join(args, "")); {
			case shell == "":
				return cmd.Help()
			case shell == "bash":
				return root.GenBashCompletionV2(out, !bare)
			case shell == "fish":
				return root.GenFishCompletion(out, !bare)
			case shell == "zsh" && bare:
				return root.GenZshCompletionNoDesc(out)
			case shell == "zsh":
				return root.GenZshCompletion(out)
			case shell == "powershell" && bare:
				return root.GenPowerShellCompletion(out)
			case shell == "powershell":
				return root.GenPowerShellCompletionWithDesc(out)
			}
			return usagef("name a shell: bash, zsh, fish or powershell")
		},
	}
	cmd.Flags().BoolVar(&bare, "no-descriptions", false, "offer commands and flags without saying what they do")
	return cmd
}
