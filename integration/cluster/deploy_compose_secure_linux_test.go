package cluster

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/firn/firn/integration/internal/harness"
)

// importFirn makes an image like the Dockerfile's, to spare a second build of that.
func (e *dockerEngine) importFirn() {
	e.t.Helper()
	binary, home := filepath.Join(e.t.TempDir(), "firn"), e.t.TempDir()
	build := exec.Command("go", "build", "-buildvcs=false", "-ldflags=-s -w", "-o", binary, "./cmd/firn")
	build.Dir, build.Env = repositoryRoot, append(os.Environ(), "CGO_ENABLED=0")
	runUnhurried(e.t, build)
	harness.Check(e.t, os.Chown(home, 65532, 65532))
	e.importImage("firn:local", map[string]string{"usr/local/bin/firn": binary, "var/lib/firn": home},
		"USER 65532:65532", `ENTRYPOINT ["firn"]`, `CMD ["serve", "/etc/firn/server.properties"]`)
}

func TestComposeWithTLSAndSCRAMLetsInOnlyThoseWhoLogIn(t *testing.T) {
	harness.OnlyFull(t)
	t.Parallel()
	program := harness.Tool(t, "docker-compose")
	e := startDockerEngine(t)
	e.importFirn()
	secrets := filepath.Join(t.TempDir(), "my secrets")
	variables := append(e.importServers(), "SECRETS="+secrets, "COMPOSE_FILE=deploy/compose.yaml:deploy/compose.secure.yaml")
	command := func(program string, args ...string) *exec.Cmd {
		cmd := e.onHost(program, args...)
		cmd.Env = append(cmd.Env, variables...)
		return cmd
	}
	compose := func(args ...string) *exec.Cmd { return command(program, args...) }
	harness.Output(t, command("deploy/make-secrets"))
	if harness.Run(t, command("deploy/make-secrets")).Code == 0 {
		t.Error("a second run replaces the secrets")
	}
	composeUp(t, compose)

	u := &tour{t: t, firn: func(args ...string) *exec.Cmd {
		return e.onHost(harness.Binary(t), append(args, "--command-config", secrets+"/firn/admin.properties")...)
	}}
	for _, server := range []string{"127.0.0.1:9092", "127.0.0.1:9093", "127.0.0.1:9094"} {
		u.produce(server)
	}
	u.awaitInSync()
	u.expectAll(func(args ...string) *exec.Cmd {
		return compose(slices.Concat([]string{"exec", "-T", "firn-2", "firn"}, args, []string{"--command-config", "/run/secrets/admin.properties"})...)
	})
	u.awaitOffloaded()
	u.expectAll(u.firn)

	if said := harness.Run(t, e.onHost(harness.Binary(t), "topic", "list", "--timeout", "2s")); said.Code == 0 {
		t.Errorf("without a login, the topics are %s", said.Stdout)
	}
	metrics := e.onHost(harness.Binary(t), "health", "https://127.0.0.1:9680/metrics")
	metrics.Env = append(metrics.Env, "SSL_CERT_FILE="+secrets+"/firn/ca.pem")
	if said := harness.Run(t, metrics); !strings.Contains(said.Stderr, "401") {
		t.Errorf("without a password, the metrics are %+v", said)
	}
	for _, container := range []string{"firn-secure-etcd-1", "firn-secure-minio-1"} {
		const reach = "{{range $name, $_ := .NetworkSettings.Networks}}{{$name}} {{end}}{{len .HostConfig.PortBindings}}"
		if got := harness.Output(t, e.docker("inspect", "--format", reach, container)); got != "firn-secure_storage 0\n" {
			t.Errorf("the networks and the published ports of %s are %s", container, got)
		}
	}
	if log := harness.Output(t, compose("logs", "firn-1")); strings.Contains(log, "no effect") || strings.Contains(log, "is unknown") {
		t.Errorf("the broker finds fault with its settings:\n%s", log)
	}
}
