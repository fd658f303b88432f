package cluster

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/firn/firn/broker/internal/meta"
)

// smallDisk runs the test again in a mount namespace of its own, and returns a
// small file system in that run. In the outer one it returns "" once that has passed.
func smallDisk(t *testing.T) string {
	const marker = "FIRN_TEST_OWN_MOUNTS"
	t.Parallel()
	if os.Getenv(marker) != "" {
		dir := t.TempDir()
		check(t, syscall.Mount("tmpfs", dir, "tmpfs", 0, "size=64m"))
		t.Cleanup(func() { check(t, syscall.Unmount(dir, syscall.MNT_DETACH)) })
		return dir
	}
	isolate := []string{"--map-root-user", "--mount"}
	if err := exec.CommandContext(t.Context(), "unshare", append(isolate, "mount", "-t", "tmpfs", "tmpfs", t.TempDir())...).Run(); err != nil {
		if os.Getenv("FIRN_TEST_NO_SKIP") == "1" {
			t.Fatalf("needs user namespaces, and skips are not allowed: %v", err)
		}
		t.Skipf("needs user namespaces: %v", err)
	}
	cmd := exec.CommandContext(t.Context(), "unshare", append(isolate, os.Args[0], "-test.v", "-test.timeout=2m", "-test.run=^"+t.Name()+"$")...)
	cmd.Env = append(os.Environ(), marker+"=1", "GORACE=atexit_sleep_ms=0")
	if out, err := cmd.CombinedOutput(); err != nil || !strings.Contains(string(out), "--- PASS: "+t.Name()) {
		t.Fatalf("%v\n%s", err, out)
	}
	return ""
}

// fill appends to a file until its disk has no block left.
func fill(t *testing.T, path string) {
	f, err := os.OpenFile(path, os.O_CREATE|os.O_APPEND|os.O_WRONLY, 0o600)
	check(t, err)
	defer f.Close()
	for block := make([]byte, 64<<10); err == nil; {
		_, err = f.Write(block)
	}
	if !errors.Is(err, syscall.ENOSPC) {
		t.Fatal(err)
	}
}

// churn writes size bytes of settings to a topic.
func churn(ctx context.Context, c *Cluster, id meta.TopicID, size int) error {
	_, err := c.AlterTopicConfig(ctx, id, func(map[string]string) (map[string]string, error) {
		return map[string]string{"key": fmt.Sprint(c.Image().Revision, strings.Repeat("x", size))}, nil
	})
	return err
}

func TestFullDiskStillTakesChangesAndRestarts(t *testing.T) {
	disk := smallDisk(t)
	if disk == "" {
		return
	}
	var log journal
	cfg := Config{Dir: filepath.Join(disk, "etcd"), Prefix: "/firn", SessionTimeout: time.Hour, Logger: log.logger()}
	records := filepath.Join(disk, "records")
	c := broker(t, cfg, registration(1, "a"))
	kept, gone := create(t, c, "kept", 1), create(t, c, "gone", 500)

	// Enough for the database to grow, and for etcd to begin another log file.
	for range 12 {
		fill(t, records)
		check(t, churn(t.Context(), c, kept, walBytes/10))
	}
	fill(t, records)
	check(t, c.Close())
	fill(t, records)
	c = broker(t, cfg, registration(1, "a"))
	takeOver(t, c, gone)
	fill(t, records)
	_, err := c.DeleteTopic(t.Context(), gone)
	check(t, err)

	// etcd remembers a log file that it could not allocate, until it needs it.
	check(t, os.Remove(records))
	for range 5 {
		check(t, churn(t.Context(), c, kept, walBytes/2))
	}
	if info, err := os.Stat(filepath.Join(cfg.Dir, reserveName)); err != nil || info.Size() < reserveBytes {
		t.Errorf("the reserve is not whole again: %+v, %v", info, err)
	}
	if log.String() != "" {
		t.Errorf("logged:\n%s", &log)
	}
}

func TestChangesWaitOnceTheReserveIsUsedUp(t *testing.T) {
	disk := smallDisk(t)
	if disk == "" {
		return
	}
	var log journal
	cfg := Config{Dir: filepath.Join(disk, "etcd"), Prefix: "/firn", SessionTimeout: time.Hour, Logger: log.logger()}
	records := filepath.Join(disk, "records")
	c := broker(t, cfg, registration(1, "a"))
	id := create(t, c, "orders", 1)

	result := make(chan error, 1)
	for c.full.Load() == nil {
		fill(t, records)
		go func() { result <- churn(t.Context(), c, id, 10) }()
		eventually(t, "the change is made, or waits", func() bool { return len(result) > 0 || c.full.Load() != nil })
		if c.full.Load() == nil {
			check(t, <-result)
		}
	}
	short, cancel := context.WithTimeout(t.Context(), 100*time.Millisecond)
	defer cancel()
	if _, _, err := c.CreateTopic(short, "more", onBroker(1, 1), nil); !errors.Is(err, kerr.RequestTimedOut) {
		t.Errorf("got %v, want a retriable error", err)
	}
	_, err := c.Sync(t.Context())
	check(t, err)

	check(t, os.Remove(records))
	check(t, <-result)
	if got := log.String(); strings.Count(got, "\n") != 2 || !strings.Contains(got, "free some space") {
		t.Errorf("want one line when it is full and one when it is not, got:\n%s", got)
	}

	check(t, c.Close())
	check(t, os.Truncate(filepath.Join(cfg.Dir, reserveName), 0))
	fill(t, records)
	_, err = Connect(t.Context(), cfg)
	wantError(t, err, "free some space")
	check(t, os.Remove(records))
	if connect(t, cfg).Image().TopicByID(id) == nil {
		t.Error("the topic is gone")
	}
}
