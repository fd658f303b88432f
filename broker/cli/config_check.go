package cli

import (
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/firn/firn/broker/internal/cluster"
	"github.com/firn/firn/broker/internal/config"
)

// settingsVerdict is what 'config check' prints.
type settingsVerdict struct {
	OK       bool           `json:"ok"`
	Faults   []config.Fault `json:"faults"`
	Warnings []string       `json:"warnings"`
}

func configCheckCommand() *cobra.Command {
	var overrides []string
	var asJSON bool
	cmd := &cobra.Command{
		Use:   "check FILE",
		Short: "List what 'firn serve' would refuse or warn of in a settings file",
		Long: `List what 'firn serve' would refuse or warn of in a settings file, together with
the environment and --override. The exit status is 1 if a broker would not start.

It writes nothing and asks no server. 'firn tier check' tries the bucket.`,
		Example: "  firn config check server.properties --override node.id=2",
		Args: func(cmd *cobra.Command, args []string) error {
			if settingsFile(args) == "" {
				return usagef("name a settings file, as in '%s server.properties'", cmd.CommandPath())
			}
			return oneSettingsFile(cmd, args)
		},
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			verdict := judgeSettings(args[0], overrides)
			if asJSON {
				err = emitJSON(cmd.OutOrStdout(), verdict)
			} else {
				verdict.write(cmd.OutOrStdout(), args[0])
			}
			if !verdict.OK {
				return fmt.Errorf("found %s, so a broker would not start", count(len(verdict.Faults), "fault"))
			}
			return err
		},
	}
	offerOverrides(cmd, &overrides)
	offerJSON(cmd, &asJSON)
	return cmd
}

func judgeSettings(file string, overrides []string) settingsVerdict {
	settings, faults := config.Review(file, os.Environ(), overrides)
	if !slices.ContainsFunc(faults, func(f config.Fault) bool { return strings.HasPrefix(f.Key, "etcd.tls.") }) {
		if err := cluster.NewConfig(settings.Etcd, "", nil).CheckFiles(); err != nil {
			key, _, _ := strings.Cut(err.Error(), " ")
			faults = append(faults, config.Fault{Key: strings.TrimSuffix(key, ":"), Message: err.Error()})
		}
	}
	return settingsVerdict{len(faults) == 0, append([]config.Fault{}, faults...), append([]string{}, settings.Warnings...)}
}

func (v settingsVerdict) write(out io.Writer, file string) {
	for _, fault := range v.Faults {
		writeLabelled(out, "FAULT", fault.Message)
	}
	writeLabelled(out, "WARNING", v.Warnings...)
	if v.OK {
		writeLines(out, []string{file + " has no faults."})
	}
}

func writeLabelled(out io.Writer, label string, lines ...string) {
	for _, line := range lines {
		fmt.Fprintln(out, label+": "+printable(line))
	}
}
