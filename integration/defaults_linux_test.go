package integration

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/firn/firn/integration/internal/harness"
)

func TestServeNeedsNoSettings(t *testing.T) {
	t.Parallel()
	if !inOwnNetwork(t) {
		return
	}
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

// inOwnNetwork runs the test again in a new network namespace, where the default
// ports are certain to be free and nobody else's broker can be reached. It
// returns true in that run, and false in the outer one once that has passed.
func inOwnNetwork(t *testing.T) bool {
	t.Helper()
	const marker = "FIRN_TEST_OWN_NETWORK"
	if os.Getenv(marker) != "" {
		if err := raiseLoopback(); err != nil {
			t.Fatalf("bring the loopback interface up: %v", err)
		}
		return true
	}
	self, err := os.Executable()
	if err != nil {
		t.Fatal(err)
	}
	isolate := []string{"--map-root-user", "--net"}
	if err := harness.Command("unshare", append(isolate, "true")...).Run(); err != nil {
		harness.Missing(t, "user namespaces", err)
	}
	cmd := harness.Command("unshare", append(isolate, self, "-test.v", "-test.run=^"+t.Name()+"$")...)
	cmd.Env = append(cmd.Env, marker+"=1", "FIRN_TEST_BINARY="+harness.Binary(t))
	expectMatches(t, harness.Output(t, cmd), "--- PASS: "+t.Name(), 1)
	return false
}

func raiseLoopback() error {
	socket, err := unix.Socket(unix.AF_INET, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return err
	}
	defer unix.Close(socket)
	request, err := unix.NewIfreq("lo")
	if err != nil {
		return err
	}
	request.SetUint16(unix.IFF_UP)
	return unix.IoctlIfreq(socket, unix.SIOCSIFFLAGS, request)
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
