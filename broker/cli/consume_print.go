package cli

import (
	"bufio"
	"fmt"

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
