package harness

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"
)

// Command is exec.Command for a child that dies with this process and inherits
// no setting, credential or proxy that would send it anywhere unasked.
func Command(name string, args ...string) *exec.Cmd {
	cmd := exec.Command(name, args...)
	cmd.SysProcAttr = diesWithParent()
	cmd.Env = append(slices.DeleteFunc(os.Environ(), redirects),
		"AWS_EC2_METADATA_DISABLED=true",
		"AWS_CONFIG_FILE="+os.DevNull,
		"AWS_SHARED_CREDENTIALS_FILE="+os.DevNull,
		"GORACE=atexit_sleep_ms=0",
	)
	return cmd
}

func redirects(variable string) bool {
	name, _, _ := strings.Cut(strings.ToUpper(variable), "=")
	family, _, _ := strings.Cut(name, "_")
	return family == "FIRN" || family == "AWS" || family == "MINIO" || family == "KCAT" || family == "ETCD" || strings.HasSuffix(name, "_PROXY")
}

// Process is a running child and what it has printed.
type Process struct {
	cmd            *exec.Cmd
	stdout, stderr transcript
	exited         chan struct{}
}

// Spawn starts cmd, and kills it when the test ends if it still runs.
func Spawn(t T, cmd *exec.Cmd) *Process {
	t.Helper()
	p, err := spawn(cmd)
	must(t, "start "+cmd.Path, err)
	t.Cleanup(p.Kill)
	return p
}

func spawn(cmd *exec.Cmd) (*Process, error) {
	p := &Process{cmd: cmd, exited: make(chan struct{})}
	cmd.Stdout, cmd.Stderr = &p.stdout, &p.stderr
	cmd.WaitDelay = 5 * time.Second // a grandchild may hold the pipes open
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	go func() {
		defer close(p.exited)
		_ = cmd.Wait() // ProcessState has the outcome
	}()
	return p, nil
}

// PID returns the process's id.
func (p *Process) PID() int { return p.cmd.Process.Pid }

// Stdout returns what the process has written to its standard output so far.
func (p *Process) Stdout() string { return p.stdout.String() }

// Stderr returns what the process has written to its standard error so far.
func (p *Process) Stderr() string { return p.stderr.String() }

// Running reports whether the process has yet to exit.
func (p *Process) Running() bool {
	select {
	case <-p.exited:
		return false
	default:
		return true
	}
}

// Signal sends sig, unless the process has exited.
func (p *Process) Signal(sig syscall.Signal) { _ = p.cmd.Process.Signal(sig) }

// Freeze sends SIGSTOP and waits for it to take effect, which on a busy machine
// comes late enough for the process to answer another request.
func (p *Process) Freeze() {
	p.Signal(syscall.SIGSTOP)
	for {
		if _, err := syscall.Wait4(p.cmd.Process.Pid, nil, syscall.WUNTRACED, nil); !errors.Is(err, syscall.EINTR) {
			return
		}
	}
}

// Kill sends SIGKILL and waits for the process to go.
func (p *Process) Kill() {
	p.Signal(syscall.SIGKILL)
	<-p.exited
}

// Result is how a process ended.
type Result struct {
	Stdout, Stderr string
	Code           int // -1 if a signal ended it
}

// Wait waits for the process to exit. One that outlasts Patience fails the
// test; it gets SIGQUIT first, on which Go and Java print their stacks.
func (p *Process) Wait(t T) Result {
	t.Helper()
	if !p.exitsWithin(Patience) {
		p.Signal(syscall.SIGQUIT)
		p.exitsWithin(2 * time.Second)
		p.Kill()
		t.Fatalf("%s did not exit:\n%s", p.cmd, tail(p.Stderr(), 2000))
	}
	return Result{p.Stdout(), p.Stderr(), p.cmd.ProcessState.ExitCode()}
}

func (p *Process) exitsWithin(d time.Duration) bool {
	select {
	case <-p.exited:
		return true
	case <-time.After(d):
		return false
	}
}

// awaitReady polls until a server is ready, and gives up at once if it exits.
func (p *Process) awaitReady(ready func() bool) error {
	for deadline := time.Now().Add(Patience); !ready(); {
		if p.exitsWithin(5 * time.Millisecond) {
			return fmt.Errorf("it ended (%s) before it was ready", p.cmd.ProcessState)
		}
		if time.Now().After(deadline) {
			return errors.New("it never became ready")
		}
	}
	return nil
}

// Run runs cmd to its end, whatever its exit code.
func Run(t T, cmd *exec.Cmd) Result {
	t.Helper()
	return Spawn(t, cmd).Wait(t)
}

// Output runs cmd, which must succeed, and returns its standard output.
func Output(t T, cmd *exec.Cmd) string {
	t.Helper()
	result := Run(t, cmd)
	if result.Code != 0 {
		t.Fatalf("%s exited with %d:\n%s\n%s", cmd, result.Code, tail(result.Stdout, 40), tail(result.Stderr, 40))
	}
	return result.Stdout
}

// transcript is a buffer that may be read while a child writes to it.
type transcript struct {
	mu  sync.Mutex
	buf bytes.Buffer
}

func (t *transcript) Write(p []byte) (int, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.buf.Write(p)
}

func (t *transcript) String() string {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.buf.String()
}

// tail returns the last n lines of text.
func tail(text string, n int) string {
	lines := strings.SplitAfter(text, "\n")
	return strings.Join(lines[max(0, len(lines)-n-1):], "")
}
