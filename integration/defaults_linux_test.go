package integration

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/firn/firn/integration/internal/harness"
)

func TestServeNeedsNoSettings(t *testing.T) {
	t.Parallel()
	harness.InOwnNetwork(t, func() { serveWithDefaults(t) })
}

func serveWithDefaults(t *testing.T) {
	b := harness.NewBroker(t)
	b.Settings, b.Addr, b.HTTPAddr = nil, "127.0.0.1:9092", "127.0.0.1:9680"
	b.Start()

	if ports := listeningPorts(t); !slices.Equal(ports, []int64{9092, 9680}) {
		t.Errorf("the broker listens on ports %v, want 9092 and 9680 alone", ports)
	}
	for _, path := range []string{"/healthz", "/readyz", "/metrics"} {
		if status, body := b.Get(path); status != 200 {
			t.Errorf("%s answers %d: %s", path, status, body)
		}
	}
	produce := harness.Firn(t, "produce", "orders")
	produce.Stdin = strings.NewReader("first\nsecond\n")
	harness.Output(t, produce)
	b.MakeCold("orders")
	if objects, _ := filepath.Glob(filepath.Join(b.Dir, "firn-data/_bucket/*/topics/orders-*/0/*.log")); len(objects) == 0 {
		t.Error("the default bucket holds no segment")
	}

	b.Stop()
	if got, want := b.Process().Stdout(), "Firn is ready on 127.0.0.1:9092 (HTTP on 127.0.0.1:9680)\n"; got != want {
		t.Errorf("the broker printed %q, want %q", got, want)
	}
	expectMatches(t, b.Log(), `shares .*disk`, 1)
	if entries, err := os.ReadDir(b.Dir); err != nil || len(entries) != 1 || entries[0].Name() != "firn-data" {
		t.Errorf("the working directory holds %v (%v), want only firn-data", entries, err)
	}

	b.Start()
	records := b.ReadAll("orders")
	if len(records) != 2 || string(records[0].Value) != "first" || string(records[1].Value) != "second" {
		t.Errorf("after a restart the topic has %d records, want the two lines", len(records))
	}
}

// listeningPorts returns the TCP ports that are open in this namespace, in order.
func listeningPorts(t *testing.T) []int64 {
	t.Helper()
	listening := regexp.MustCompile(`:([0-9A-F]{4}) 0+:0000 0A `)
	tables, _ := filepath.Glob("/proc/net/tcp*") // the pattern is valid
	var ports []int64
	for _, table := range tables {
		for _, match := range listening.FindAllSubmatch(readFile(t, table), -1) {
			port, _ := strconv.ParseInt(string(match[1]), 16, 32) // four hex digits
			ports = append(ports, port)
		}
	}
	slices.Sort(ports)
	return ports
}
