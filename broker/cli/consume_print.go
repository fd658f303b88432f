package cli

import (
	"bufio"
	"fmt"
	"io"
	"os"

	"github.com/spf13/cobra"
	"github.com/twmb/franz-go/pkg/kgo"
)

// timestampLayout is one that --from reads.
const timestampLayout = "2006-01-02T15:04:05.000Z07:00"

// recordPrinter writes each record as one line.
type recordPrinter struct {
	out  *bufio.Writer // keeps the first error for Flush to return
	json bool

	offsets, timestamps, headers, keys bool
	separator                          string
	escape                             bool // a pipe or a file gets the exact bytes, a terminal only text
}

func (p *recordPrinter) offer(cmd *cobra.Command) {
	cmd.Flags().BoolVar(&p.json, "json", false, "print each record as a JSON object, with its key, headers and timestamp")
	cmd.Flags().BoolVar(&p.offsets, "show-offsets", false, "begin each line with the partition and the offset")
	cmd.Flags().BoolVar(&p.timestamps, "show-timestamps", false, "print each record's time before its value")
	cmd.Flags().BoolVar(&p.headers, "show-headers", false, "print each record's headers before its value")
	cmd.Flags().BoolVar(&p.keys, "show-keys", false, "print each key before its value")
	cmd.Flags().StringVar(&p.separator, "key-separator", "\t", "show keys, with this `text` between key and value")
}

// check follows the parsing of the flags.
func (p *recordPrinter) check(cmd *cobra.Command) error {
	p.keys = p.keys || cmd.Flags().Changed("key-separator")
	p.separator = unescapeSeparator(p.separator)
	if p.json && (p.offsets || p.timestamps || p.headers || p.keys) {
		return usagef("--json prints all of a record, so it takes no --key-separator and no --show flag")
	}
	return nil
}

// attach has the printer write to out, and reports whether that leaves the terminal free for
// a meter. What reads a pipe may write to the terminal too, as jq does.
func (p *recordPrinter) attach(out io.Writer) (terminalFree bool) {
	file, _ := out.(*os.File)
	p.out, p.escape = bufio.NewWriterSize(out, 64<<10), isTerminal(file)
	info, err := file.Stat()
	return err == nil && info.Mode()&(os.ModeNamedPipe|os.ModeSocket) == 0 && !p.escape
}

func (p *recordPrinter) print(r *kgo.Record) {
	if p.json {
		_ = terminalSafeEncoder(p.out).Encode(recordToJSON(r))
		return
	}
	if p.offsets {
		fmt.Fprintf(p.out, "%d\t%d\t", r.Partition, r.Offset)
	}
	if p.timestamps {
		p.field([]byte(r.Timestamp.Format(timestampLayout)), "\t")
	}
	if p.headers {
		var pairs []byte
		for _, h := range r.Headers {
			pairs = fmt.Appendf(pairs, ",%s=%s", h.Key, h.Value)
		}
		p.field(pairs[min(1, len(pairs)):], "\t")
	}
	if p.keys {
		p.field(r.Key, p.separator)
	}
	p.field(r.Value, "\n")
}

func (p *recordPrinter) field(data []byte, end string) {
	if p.escape {
		data = []byte(printable(string(data)))
	}
	_, _ = p.out.Write(data)
	_, _ = p.out.WriteString(end)
}
