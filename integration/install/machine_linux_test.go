package install

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/firn/firn/integration/internal/harness"
)

const (
	repositoryRoot = "../.."
	module         = "github.com/firn/firn"
	tag            = "v0.7.0"
)

// machine is a newcomer's shell, under harness.InOwnNetwork. It has one server at a time.
type machine struct {
	t        *testing.T
	dir, bin string // the working directory; the first on PATH, where go install puts programs
	env      []string
	server   *harness.Process
}

func newMachine(t *testing.T) *machine {
	m := &machine{t: t, dir: t.TempDir(), bin: t.TempDir()}
	tools, err := filepath.Abs(repositoryRoot + "/.tools/bin")
	harness.Check(t, err)
	m.env = []string{
		"PATH=" + m.bin + ":" + tools + ":" + os.Getenv("PATH"), "GOBIN=" + m.bin,
		// With these, all builds share what they compile, whatever the directory.
		"CGO_ENABLED=0", "GOFLAGS=-trimpath",
		"GIT_CONFIG_GLOBAL=" + os.DevNull, "GIT_CONFIG_NOSYSTEM=1", "GIT_ALLOW_PROTOCOL=file", "MAKEFLAGS=",
	}
	t.Cleanup(func() {
		if m.server != nil {
			_ = syscall.Kill(-m.server.PID(), syscall.SIGKILL) // it may have ended
		}
	})
	return m
}

func (m *machine) command(line string) *exec.Cmd {
	cmd := harness.Command("bash", "-o", "pipefail", "-c", line)
	cmd.Dir, cmd.Env = m.dir, append(cmd.Env, m.env...)
	return cmd
}

// run returns the output of a line that must succeed. A build may take any time.
func (m *machine) run(line string) string {
	m.t.Helper()
	cmd, complaints := m.command(line), new(strings.Builder)
	cmd.Stderr = complaints
	out, err := cmd.Output()
	if err != nil {
		m.t.Fatalf("%s: %v\n%s%s", line, err, out, complaints)
	}
	return string(out)
}

// serve stops the server that is running, and waits until a line's says that it is ready.
func (m *machine) serve(line string) {
	m.t.Helper()
	m.interrupt()
	cmd := m.command(line)
	cmd.SysProcAttr.Setpgid = true
	m.server = harness.Spawn(m.t, cmd)
	ready := regexp.MustCompile(`(Firn|The cluster) is ready`) // not the first of a cluster's brokers
	for !ready.MatchString(m.server.Stdout()) {
		if !m.server.Running() {
			m.t.Fatalf("%s has ended:\n%s%s", line, m.server.Stdout(), m.server.Stderr())
		}
		time.Sleep(10 * time.Millisecond)
	}
}

// interrupt does what Ctrl-C does.
func (m *machine) interrupt() {
	m.t.Helper()
	if m.server != nil {
		harness.Check(m.t, syscall.Kill(-m.server.PID(), syscall.SIGINT))
		m.server.Wait(m.t)
		m.server = nil
	}
}

// publish commits the working tree, as it is, to a new repository, and has git
// and Go take that for the module's home. Other modules come from the module
// cache, which is only read. The working directory becomes a clone.
func (m *machine) publish(tagged bool) (commit string) {
	m.t.Helper()
	origin, list := m.t.TempDir(), m.command("git ls-files -z --cached --others --exclude-standard")
	list.Dir = repositoryRoot
	for name := range strings.SplitSeq(strings.TrimSuffix(harness.Output(m.t, list), "\x00"), "\x00") {
		info, err := os.Lstat(filepath.Join(repositoryRoot, name))
		if errors.Is(err, fs.ErrNotExist) || err == nil && !info.Mode().IsRegular() {
			continue
		}
		content, err := os.ReadFile(filepath.Join(repositoryRoot, name))
		harness.Check(m.t, err)
		harness.Check(m.t, os.MkdirAll(filepath.Dir(filepath.Join(origin, name)), 0o755))
		harness.Check(m.t, os.WriteFile(filepath.Join(origin, name), content, info.Mode()))
	}
	m.env = append(m.env, "ORIGIN="+origin)
	// One date for all tests gives one version, and so what Go has compiled serves again.
	m.run(`cd "$ORIGIN" && git init -q && git add -Af && GIT_COMMITTER_DATE=2026-03-01T08:30:00Z ` +
		`git -c user.name=test -c user.email=test@example.com commit -qm Firn --date=2026-03-01T08:30:00Z`)
	if tagged {
		m.run(`git -C "$ORIGIN" tag ` + tag)
	}
	m.run(`git clone -q "$ORIGIN" .`)

	downloads := filepath.Join(strings.TrimSpace(m.run("go env GOMODCACHE")), "cache", "download")
	m.env = append(m.env, "GOMODCACHE="+m.t.TempDir(), "GOPROXY=file://"+downloads, "GONOPROXY="+module, "GOSUMDB=off",
		"GIT_CONFIG_COUNT=1", "GIT_CONFIG_KEY_0=url.file://"+origin+".insteadOf", "GIT_CONFIG_VALUE_0=https://"+module)
	return strings.TrimSpace(m.run("git rev-parse HEAD"))
}

// expectVersion checks all that firn version says. An empty commit stands for none.
func (m *machine) expectVersion(version, commit string) {
	m.t.Helper()
	type build struct{ Version, Commit, Go, Platform string }
	var got build
	harness.Check(m.t, json.Unmarshal([]byte(m.run("firn version --json")), &got))
	if want := (build{version, commit, strings.TrimSpace(m.run("go env GOVERSION")), runtime.GOOS + "/" + runtime.GOARCH}); got != want {
		m.t.Errorf("firn version says %+v, want %+v", got, want)
	}
}

// tierAndReadBack has the running broker roll, upload and evict a topic, which it must then serve from the bucket.
func (m *machine) tierAndReadBack() {
	m.t.Helper()
	const records = "seq -f %01000g 3000" // three segments' worth
	m.run("firn topic create archive --segment-size 1MiB --local-retention-size 0")
	m.run(records + " | firn produce archive")
	evicted := regexp.MustCompile(`(?m)^archive +0 +[1-9]\d*-2999 .* 0-\d+ `) // the local offsets, and the remote ones
	harness.Eventually(m.t, "the first segment is only in the bucket", func() error {
		if status := m.run("firn tier status archive"); !evicted.MatchString(status) {
			return fmt.Errorf("the status is:\n%s", status)
		}
		return nil
	})
	if got, want := m.run("firn consume archive --until-end"), m.run(records); got != want {
		m.t.Errorf("%d bytes came back, which are not the %d that were sent", len(got), len(want))
	}
}
