package cli

import (
	"encoding/json"
	"io"

	"github.com/spf13/cobra"
)

func offerStatusJSON(cmd *cobra.Command, asked *bool) {
	cmd.Flags().BoolVar(asked, "json", false, "print the result as JSON")
}

func emitStatusJSON[Result any](out io.Writer, result Result) error {
	encoder := json.NewEncoder(out)
	encoder.SetIndent("", "  ")
	return encoder.Encode(result)
}
