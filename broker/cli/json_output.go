package cli

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"strconv"
	"unicode/utf16"
	"unicode/utf8"

	"github.com/spf13/cobra"
)

// offerJSON gives a command that reports the flag that asks for emitJSON.
func offerJSON(cmd *cobra.Command, asked *bool) {
	cmd.Flags().BoolVar(asked, "json", false, "print the result as JSON")
}

// emitJSON writes a command's result.
func emitJSON[Result any](out io.Writer, result Result) error {
	encoder := terminalSafeEncoder(out)
	encoder.SetIndent("", "  ")
	return encoder.Encode(result)
}

func terminalSafeEncoder(out io.Writer) *json.Encoder {
	encoder := json.NewEncoder(jsonEscaper{out})
	encoder.SetEscapeHTML(false)
	return encoder
}

// jsonEscaper escapes what JSON allows in a string and a terminal would obey or
// hide. Each write must be whole JSON values, as an encoder's are.
type jsonEscaper struct{ out io.Writer }

func (e jsonEscaper) Write(values []byte) (int, error) {
	hidden := func(r rune) bool { return r > '~' && !strconv.IsGraphic(r) }
	var escaped []byte
	rest := values
	for at := bytes.IndexFunc(rest, hidden); at >= 0; at = bytes.IndexFunc(rest, hidden) {
		r, size := utf8.DecodeRune(rest[at:])
		escaped, rest = append(escaped, rest[:at]...), rest[at+size:]
		for _, unit := range utf16.AppendRune(nil, r) {
			escaped = fmt.Appendf(escaped, `\u%04x`, unit)
		}
	}
	if escaped != nil {
		rest = append(escaped, rest...)
	}
	if _, err := e.out.Write(rest); err != nil {
		return 0, err
	}
	return len(values), nil
}
