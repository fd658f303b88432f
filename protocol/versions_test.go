package protocol

import (
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"
)

func TestManualListsExactlyTheTable(t *testing.T) {
	manual, err := os.ReadFile("../docs/protocol.md")
	must(t, err)
	var want []string
	for _, api := range kafkaAPIs {
		limit := fmt.Sprintf("%d KiB", api.MaxFrame>>10)
		switch {
		case api.MaxFrame == carriesRecords:
			limit = "`socket.request.max.bytes`"
		case api.MaxFrame >= 1<<20:
			limit = fmt.Sprintf("%d MiB", api.MaxFrame>>20)
		}
		want = append(want, fmt.Sprintf("| %s | %d | %d-%d | %s |", kmsg.NameForKey(api.Key), api.Key, api.Min, api.Max, limit))
	}
	if got := regexp.MustCompile(`(?m)^\| \w+ \| \d+ \|[^|]*\|[^|]*\|`).FindAllString(string(manual), -1); !slices.Equal(got, want) {
		t.Errorf("the rows of docs/protocol.md should start:\n%s", strings.Join(want, "\n"))
	}
}
