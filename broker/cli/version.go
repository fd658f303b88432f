package cli

import (
	"cmp"
	"regexp"
	"runtime"
	"runtime/debug"

	"github.com/spf13/cobra"
)

// build is what the go command has recorded in the binary.
type build struct {
	Version  string  `json:"version"`
	Commit   *string `json:"commit"`
	Go       string  `json:"go"`
	Platform string  `json:"platform"`
}

// pseudoVersion matches the version of a commit that has no tag.
var pseudoVersion = regexp.MustCompile(`[-.]\d{14}-([0-9a-f]{12})$`)

func thisBuild() build {
	info, _ := debug.ReadBuildInfo()
	return buildOf(cmp.Or(info, new(debug.BuildInfo)))
}

func buildOf(info *debug.BuildInfo) build {
	b := build{Version: cmp.Or(info.Main.Version, "(devel)"), Go: runtime.Version(), Platform: runtime.GOOS + "/" + runtime.GOARCH}
	// A module that go install has downloaded comes without its repository.
	if match := pseudoVersion.FindStringSubmatch(b.Version); match != nil {
		b.Commit = &match[1]
	}
	for _, setting := range info.Settings {
		if setting.Key == "vcs.revision" {
			b.Commit = &setting.Value
		}
	}
	return b
}

func versionCommand() *cobra.Command {
	var asJSON bool
	cmd := &cobra.Command{
		Use:   "version",
		Short: "Show this program's version, commit, Go and platform",
		Example: `  firn version
  firn version --json`,
		Args: noArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			b := thisBuild()
			if asJSON {
				return emitJSON(cmd.OutOrStdout(), b)
			}
			return table{
				{"Version:", b.Version}, {"Commit:", *cmp.Or(b.Commit, new("not recorded"))}, {"Go:", b.Go}, {"Platform:", b.Platform},
			}.write(cmd.OutOrStdout())
		},
	}
	offerJSON(cmd, &asJSON)
	return cmd
}
