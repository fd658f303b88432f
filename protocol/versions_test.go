package protocol

import (
	"cmp"
	"flag"
	"fmt"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"
)

var update = flag.Bool("update", false, "rewrite the requests in docs/compatibility.md")

// requestRow captures a request's name and its notes, which are written by hand.
var requestRow = regexp.MustCompile(`(?m)^\| (\w+) \| \d+ \|[^|]*\|[^|]*\|(.*)\n`)

func TestManualListsExactlyTheTable(t *testing.T) {
	const path = "../docs/compatibility.md"
	file, err := os.ReadFile(path)
	must(t, err)
	page, notes := string(file), map[string]string{}
	for _, row := range requestRow.FindAllStringSubmatch(page, -1) {
		notes[row[1]] = row[2]
	}
	rows := requestRow.FindAllStringIndex(page, -1)
	want := page[:rows[0][0]] + requestRows(notes) + page[rows[len(rows)-1][1]:]
	if *update {
		must(t, os.WriteFile(path, []byte(want), 0o644))
	} else if page != want {
		t.Error("docs/compatibility.md is stale; run: go generate ./protocol")
	}
}

func requestRows(notes map[string]string) string {
	var rows strings.Builder
	for _, api := range kafkaAPIs {
		name, limit := kmsg.NameForKey(api.Key), fmt.Sprintf("%d KiB", api.MaxFrame>>10)
		switch {
		case api.MaxFrame == carriesRecords:
			limit = "`socket.request.max.bytes`"
		case api.MaxFrame >= 1<<20:
			limit = fmt.Sprintf("%d MiB", api.MaxFrame>>20)
		}
		fmt.Fprintf(&rows, "| %s | %d | %d-%d | %s |%s\n", name, api.Key, api.Min, api.Max, limit, cmp.Or(notes[name], " |"))
	}
	return rows.String()
}
