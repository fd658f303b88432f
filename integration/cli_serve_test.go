package integration

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/firn/firn/integration/internal/harness"
)

func TestServePrintsOneLineAndStopsOnEitherSignal(t *testing.T) {
	t.Parallel()
	b := harness.StartBroker(t)
	for _, path := range []string{"/healthz", "/readyz", "/metrics"} {
		if status, body := b.Get(path); status != http.StatusOK {
			t.Errorf("%s answers %d: %s", path, status, body)
		}
	}
	stops := func(sig syscall.Signal, line string) {
		t.Helper()
		b.Process().Signal(sig)
		if result := b.Wait(); result.Code != 0 || result.Stdout != line {
			t.Errorf("on %v: exit %d with the output %q, want %q", sig, result.Code, result.Stdout, line)
		}
	}
	stops(syscall.SIGINT, fmt.Sprintf("Firn is ready on %s (HTTP on %s)\n", b.Addr, b.HTTPAddr))

	b.Settings["http.listener"] = ""
	b.Start()
	stops(syscall.SIGTERM, fmt.Sprintf("Firn is ready on %s\n", b.Addr))
}

func TestServeTakesFileThenEnvironmentThenFlags(t *testing.T) {
	t.Parallel()
	b := harness.NewBroker(t, harness.Settings{"num.partitions": "4"})
	file := filepath.Join(b.Dir, "server.properties")
	if err := os.WriteFile(file, []byte("num.partitions=2\nlog.retention.hours=2\nlog.segment.bytes=2097152\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	b.Args, b.Env = []string{file}, []string{"FIRN_NUM_PARTITIONS=3", "FIRN_LOG_RETENTION_HOURS=3"}
	b.Start()
	terminal{t: t, Endpoint: &b.Endpoint}.succeeds("topic create orders", "4 partitions", "deleted after 3 hours", "at 2 MiB")
}

func TestServeNamesTheSettingThatStopsIt(t *testing.T) {
	t.Parallel()
	for key, value := range map[string]string{
		"log.segment.bytes": "lots",
		"http.listener":     silentAddr(t),
		"listeners":         "PLAINTEXT://" + silentAddr(t),
	} {
		if log := harness.NewBroker(t, harness.Settings{key: value}).StartRefused(); !strings.Contains(log, key) {
			t.Errorf("%s=%s is refused without its name:\n%s", key, value, log)
		}
	}
}

func TestServeIsAliveButNotReadyWhileItStartsAndStopsCleanly(t *testing.T) {
	t.Parallel()
	b := harness.NewBroker(t, harness.Settings{"etcd.endpoints": "http://" + silentAddr(t), "remote.storage.url": "file://" + t.TempDir()})
	args := []string{"serve"}
	for key, value := range b.Settings {
		args = append(args, "--override", key+"="+value)
	}
	starting := harness.Spawn(t, harness.Firn(t, args...))

	harness.Eventually(t, "the HTTP listener answers", func() error {
		response, err := http.Get("http://" + b.HTTPAddr + "/healthz")
		if err != nil {
			return err
		}
		return response.Body.Close()
	})
	for path, want := range map[string]int{"/healthz": http.StatusOK, "/readyz": http.StatusServiceUnavailable} {
		if status, _ := b.Get(path); status != want {
			t.Errorf("%s answers %d, want %d", path, status, want)
		}
	}
	starting.Signal(syscall.SIGTERM)
	if result := starting.Wait(t); result.Code != 0 || result.Stdout != "" {
		t.Errorf("the broker ended with %+v", result)
	}
}
