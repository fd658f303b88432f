package cluster

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/firn/firn/integration/internal/harness"
)

// A dockerEngine is a dockerd in namespaces of its own. Its bridges, firewall
// rules, mounts and containers go with it, and it can reach no registry.
type dockerEngine struct {
	t       *testing.T
	dir     string
	process *harness.Process
}

func startDockerEngine(t *testing.T) *dockerEngine {
	t.Helper()
	if os.Geteuid() != 0 {
		// In a user namespace there would be no second user to run the brokers.
		t.Skip("needs root: the test starts a Docker engine")
	}
	dockerd, ip := harness.Tool(t, "dockerd"), harness.Tool(t, "ip")
	e := &dockerEngine{t: t, dir: t.TempDir()}
	config := filepath.Join(e.dir, "daemon.json")
	harness.Check(t, os.WriteFile(config, []byte("{}"), 0o644))

	// An empty /run hides the sockets of any Docker on this machine, and what the
	// engine writes to /etc and /opt goes there too.
	const prepare = `set -e
		mount -t tmpfs empty /run
		for d in etc opt; do
			mkdir /run/$d /run/$d.work
			mount -t overlay -o lowerdir=/$d,upperdir=/run/$d,workdir=/run/$d.work scratch /$d
		done
		"$0" link set lo up
		exec "$@"`
	e.process = harness.Spawn(t, harness.Command("unshare", "--net", "--mount", "--pid", "--fork", "--kill-child", "--mount-proc",
		"sh", "-c", prepare, ip,
		dockerd, "--config-file", config, "--data-root", filepath.Join(e.dir, "data"), "--host", e.socket(), "--log-level", "error"))
	t.Cleanup(func() {
		if t.Failed() {
			t.Logf("dockerd's log:\n%s", e.process.Stderr())
		}
	})
	harness.Eventually(t, "dockerd answers", func() error {
		if !e.process.Running() {
			t.Fatal("dockerd has ended")
		}
		return e.docker("version").Run()
	})
	return e
}

func (e *dockerEngine) socket() string { return "unix://" + filepath.Join(e.dir, "docker.sock") }

// onHost prepares a command on the engine's host, where its ports are published.
func (e *dockerEngine) onHost(program string, args ...string) *exec.Cmd {
	network := fmt.Sprintf("--net=/proc/%d/ns/net", e.process.PID())
	cmd := harness.Command("nsenter", append([]string{network, program}, args...)...)
	cmd.Env = slices.DeleteFunc(cmd.Env, func(variable string) bool {
		return strings.HasPrefix(variable, "DOCKER_") || strings.HasPrefix(variable, "COMPOSE_") || strings.HasPrefix(variable, "BROKER_IMAGE=")
	})
	cmd.Dir, cmd.Env = repositoryRoot, append(cmd.Env, "DOCKER_HOST="+e.socket(), "DOCKER_CONFIG="+e.dir)
	return cmd
}

func (e *dockerEngine) docker(args ...string) *exec.Cmd {
	return e.onHost(harness.Tool(e.t, "docker"), args...)
}

// importImage makes an image from nothing but the given files and directories,
// by their paths in it, and Dockerfile instructions.
func (e *dockerEngine) importImage(name string, files map[string]string, instructions ...string) {
	e.t.Helper()
	root := e.t.TempDir()
	for path, source := range files {
		path = filepath.Join(root, path)
		harness.Check(e.t, errors.Join(os.MkdirAll(filepath.Dir(path), 0o755), os.Symlink(source, path)))
	}
	archive := filepath.Join(e.t.TempDir(), "image.tar")
	runUnhurried(e.t, harness.Command("tar", "--create", "--dereference", "--file", archive, "--directory", root, "."))
	args := []string{"import"}
	for _, instruction := range instructions {
		args = append(args, "--change", instruction)
	}
	runUnhurried(e.t, e.docker(append(args, archive, name)...))
}

// importServers makes images in place of etcd's and MinIO's, and returns the variables
// that select them. None has a shell, or any program but the one that it is for.
func (e *dockerEngine) importServers() []string {
	e.t.Helper()
	e.importImage("stand-in/etcd", map[string]string{"usr/local/bin/etcd": harness.EtcdBinary(e.t)}, `CMD ["/usr/local/bin/etcd"]`)
	e.importImage("stand-in/minio", map[string]string{"usr/bin/minio": harness.Tool(e.t, "minio")},
		`ENTRYPOINT ["/usr/bin/docker-entrypoint.sh"]`, `VOLUME ["/data"]`)
	return []string{"ETCD_IMAGE=stand-in/etcd", "MINIO_IMAGE=stand-in/minio"}
}

// importStandIns adds the image of Go, with which the Dockerfile can be built.
func (e *dockerEngine) importStandIns() []string {
	e.t.Helper()
	goEnv := func(name string) string {
		return strings.TrimSpace(harness.Output(e.t, harness.Command("go", "env", name)))
	}
	// The modules that go.mod names become the build's proxy. Its cache is filled
	// here, and kept, so that only the first run compiles them.
	modules := e.t.TempDir()
	cache, err := filepath.Abs(filepath.Join(repositoryRoot, ".build", "image-cache"))
	harness.Check(e.t, err)
	goCommand := func(env []string, args ...string) {
		cmd := exec.Command("go", args...) // with the user's proxy, for modules that no build has needed
		cmd.Dir, cmd.Env = repositoryRoot, append(os.Environ(), env...)
		runUnhurried(e.t, cmd)
	}
	goCommand(nil, "mod", "download")
	goCommand([]string{"GOMODCACHE=" + modules, "GOPROXY=file://" + goEnv("GOMODCACHE") + "/cache/download"}, "mod", "download", "-modcacherw")
	goCommand([]string{"GOCACHE=" + cache, "CGO_ENABLED=0"}, "build", "-trimpath", "-buildvcs=false", "-o", os.DevNull, "./cmd/firn")
	e.importImage("stand-in/go", map[string]string{
		"usr/local/go": goEnv("GOROOT"), "proxy": filepath.Join(modules, "cache", "download"), "cache": cache, "tmp": e.t.TempDir(),
		"etc/ssl/certs/ca-certificates.crt": "/etc/ssl/certs/ca-certificates.crt",
	}, "ENV PATH=/usr/local/go/bin GOPATH=/go GOPROXY=file:///proxy GOCACHE=/cache")

	return append(e.importServers(), "GO_IMAGE=stand-in/go")
}

// runUnhurried is for a build, which may take longer than harness.Patience.
func runUnhurried(t *testing.T, cmd *exec.Cmd) {
	t.Helper()
	if out, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("%s: %v\n%s", cmd, err, out)
	}
}
