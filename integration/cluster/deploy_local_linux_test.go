package cluster

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/firn/firn/integration/internal/harness"
)

func TestMakeClusterRunsThreeBrokersUntilCtrlC(t *testing.T) {
	t.Parallel()
	harness.Tool(t, "make")
	harness.InOwnNetwork(t, func() {
		dir := filepath.Join(t.TempDir(), "my #1, 100% cluster")
		u := &tour{t: t, firn: func(args ...string) *exec.Cmd { return harness.Firn(t, args...) }}
		runUnhurried(t, makeClusterCommand("-help")) // for the builds
		c := makeCluster(t, dir)
		c.await("The cluster is ready", 1)
		if !harness.Full() { // which waits for the times in cluster.properties
			harness.Output(t, u.firn("topic", "create", "orders", "-c", "segment.ms=100", "-c", "local.retention.ms=1"))
		}
		u.produce("127.0.0.1:9094")
		u.awaitInSync()
		u.awaitOffloaded()
		harness.Output(t, u.firn("health", "127.0.0.1:9682"))

		harness.Check(t, syscall.Kill(c.brokers()[0], syscall.SIGKILL))
		c.await(", as process", 4)
		u.awaitInSync()
		u.produce("127.0.0.1:9093")

		harness.Check(t, syscall.Kill(-c.PID(), syscall.SIGINT)) // as a terminal does
		c.expectEnd("The cluster has stopped")

		c = makeCluster(t, dir)
		c.await("The cluster is ready", 1)
		u.expectAll(u.firn)
		if harness.Full() {
			makeCluster(t, dir).expectEnd("is another cluster, or another etcd, running?")
		}
		c.Signal(syscall.SIGTERM)
		c.expectEnd("The cluster has stopped")

		if harness.Full() {
			makeCluster(t, dir, "FIRN_LOG_ROLL_MS=soon").expectEnd("log.roll.ms")
		}
	})
}

// localCluster is a run of `make cluster`, in a process group of its own.
type localCluster struct {
	*harness.Process
	t *testing.T
}

func makeClusterCommand(flags string) *exec.Cmd {
	cmd := harness.Command("make", "cluster", "CLUSTERFLAGS="+flags)
	cmd.Dir = repositoryRoot
	return cmd
}

func makeCluster(t *testing.T, dir string, env ...string) localCluster {
	t.Helper()
	cmd := makeClusterCommand(fmt.Sprintf("-dir '%s' -restart 0s", dir))
	cmd.Env, cmd.SysProcAttr.Setpgid = append(cmd.Env, env...), true
	c := localCluster{harness.Spawn(t, cmd), t}
	t.Cleanup(func() {
		if !c.Running() {
			return
		}
		_ = syscall.Kill(-c.PID(), syscall.SIGKILL) // it may just have ended
		logs, _ := filepath.Glob(filepath.Join(dir, "*.log"))
		for _, path := range logs {
			log, _ := os.ReadFile(path)
			t.Logf("%s:\n%s", path, log)
		}
	})
	return c
}

// await waits until the cluster has printed a text so many times.
func (c localCluster) await(text string, times int) {
	c.t.Helper()
	harness.Eventually(c.t, fmt.Sprintf("make cluster says %q", text), func() error {
		if strings.Count(c.Stdout(), text) >= times {
			return nil
		}
		if !c.Running() {
			c.t.Fatalf("make cluster has ended:\n%s%s", c.Stdout(), c.Stderr())
		}
		return fmt.Errorf("it has said:\n%s%s", c.Stdout(), c.Stderr())
	})
}

// brokers returns the processes that the cluster has named.
func (c localCluster) brokers() (pids []int) {
	for _, match := range regexp.MustCompile(`as process (\d+)`).FindAllStringSubmatch(c.Stdout(), -1) {
		pid, err := strconv.Atoi(match[1])
		harness.Check(c.t, err)
		pids = append(pids, pid)
	}
	return pids
}

// expectEnd checks that make ends with these words, after all of its brokers.
func (c localCluster) expectEnd(words string) {
	c.t.Helper()
	result := c.Wait(c.t)
	if said := result.Stdout + result.Stderr; !strings.Contains(said, words) || strings.Contains(said, "was killed") {
		c.t.Errorf("make cluster should end with %q:\n%s", words, said)
	}
	for _, pid := range c.brokers() {
		if syscall.Kill(pid, 0) == nil {
			c.t.Errorf("the broker with process id %d is left", pid)
		}
	}
}
