package cluster

import (
	"encoding/json"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/firn/firn/integration/internal/harness"
)

func TestComposeRunsThreeBrokersThatOffloadAndKeepTheirData(t *testing.T) {
	harness.OnlyFull(t)
	t.Parallel()
	program := harness.Tool(t, "docker-compose")
	e := startDockerEngine(t)
	images := e.importStandIns()
	compose := func(args ...string) *exec.Cmd {
		cmd := e.onHost(program, append([]string{"--file", "deploy/compose.yaml"}, args...)...)
		cmd.Env = append(cmd.Env, images...)
		return cmd
	}
	composeUp(t, compose)
	if user := harness.Output(t, e.docker("inspect", "--format", "{{.Config.User}}", "firn-firn-1-1")); user != "65532:65532\n" {
		t.Errorf("a broker runs as %q", user)
	}
	t.Logf("the image has %s", harness.Output(t, e.docker("images", "--format", "{{.Size}}", "firn:local")))

	u := &tour{t: t, firn: func(args ...string) *exec.Cmd { return e.onHost(harness.Binary(t), args...) }}
	for _, server := range []string{"127.0.0.1:9092", "127.0.0.1:9093", "127.0.0.1:9094"} {
		u.produce(server)
	}
	for _, probe := range []string{"127.0.0.1:9680", "127.0.0.1:9681", "127.0.0.1:9682", "127.0.0.1:9000/minio/health/live"} {
		harness.Output(t, u.firn("health", probe))
	}
	u.awaitInSync()
	u.expectAll(func(args ...string) *exec.Cmd {
		return compose(append([]string{"exec", "-T", "firn-2", "firn"}, args...)...)
	})
	u.expectAll(func(args ...string) *exec.Cmd {
		return e.docker(slices.Concat([]string{"run", "--rm", "--network", "firn_default", "firn:local"}, args, []string{"-b", "firn-3:9092"})...)
	})
	u.awaitOffloaded()

	harness.Output(t, compose("kill", "firn-1"))
	u.produce("127.0.0.1:9093")
	harness.Output(t, compose("up", "--wait"))
	u.awaitInSync()

	harness.Output(t, compose("stop"))
	if codes := harness.Output(t, compose("ps", "--all", "--format", "{{.ExitCode}}", "firn-1", "firn-2", "firn-3")); codes != "0\n0\n0\n" {
		t.Errorf("the brokers exited with %q", codes)
	}
	harness.Output(t, compose("down"))
	harness.Output(t, compose("up", "--wait"))
	u.expectAll(u.firn)
	harness.Output(t, compose("down", "--volumes"))

	// The image also runs a broker by itself.
	harness.Output(t, e.docker("run", "--detach", "--name", "alone", "-p", "127.0.0.1:9092:9092", "-v", "firn:/var/lib/firn", "firn:local"))
	t.Cleanup(func() { harness.Output(t, e.docker("rm", "--force", "alone")) })
	harness.Eventually(t, "the lone broker is ready", func() error { return e.docker("exec", "alone", "firn", "health").Run() })
	u.sent = nil
	u.produce("127.0.0.1:9092")
	u.expectAll(u.firn)
}

// composeUp starts the containers, which go when the test ends.
func composeUp(t *testing.T, compose func(args ...string) *exec.Cmd) {
	t.Helper()
	t.Cleanup(func() {
		if t.Failed() {
			t.Logf("the containers' logs:\n%s", harness.Run(t, compose("logs", "--tail", "40")).Stdout)
		}
		harness.Output(t, compose("down", "--timeout", "0")) // so that their cgroups go
	})
	runUnhurried(t, compose("up", "--wait"))
	expectHealthyAndOnLoopback(t, harness.Output(t, compose("ps", "--format", "json")))
}

// expectHealthyAndOnLoopback checks what `docker compose ps` has printed.
func expectHealthyAndOnLoopback(t *testing.T, containers string) {
	t.Helper()
	var healthy []string
	for line := range strings.Lines(containers) {
		var c struct {
			Service, Health string
			Publishers      []struct {
				URL           string
				PublishedPort int
			}
		}
		harness.Check(t, json.Unmarshal([]byte(line), &c))
		if c.Health == "healthy" {
			healthy = append(healthy, c.Service)
		}
		for _, p := range c.Publishers {
			if p.PublishedPort != 0 && p.URL != "127.0.0.1" {
				t.Errorf("%s publishes port %d on %q", c.Service, p.PublishedPort, p.URL)
			}
		}
	}
	if slices.Sort(healthy); !slices.Equal(healthy, []string{"etcd", "firn-1", "firn-2", "firn-3", "minio"}) {
		t.Errorf("the healthy services are %v", healthy)
	}
}
