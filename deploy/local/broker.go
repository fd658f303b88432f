package main

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"time"
)

const (
	// stopGrace is how long a broker has to stop, as in compose.yaml.
	stopGrace = time.Minute
	// reasonLines is how much of its log is shown when a broker fails.
	reasonLines = 5
)

type broker struct {
	options
	id int // from 1
}

// addr returns the broker's place in a row of ports that begins with first.
func (b broker) addr(first int) string { return fmt.Sprintf("127.0.0.1:%d", first+b.id-1) }

func (b broker) name() string    { return fmt.Sprint("firn-", b.id) }
func (b broker) logFile() string { return filepath.Join(b.dir, b.name()+".log") }

// supervise keeps the broker running until ctx ends. One that gives up by itself
// has a reason that a restart would not mend.
func (b broker) supervise(ctx context.Context, ready func()) error {
	for ctx.Err() == nil {
		state, err := b.serve(ctx, ready)
		if err != nil {
			return fmt.Errorf("cannot start broker %d: %w", b.id, err)
		}
		if state.ExitCode() > 0 {
			return fmt.Errorf("broker %d has failed (%s). %s ends:\n%s", b.id, state, b.logFile(), b.lastWords())
		}
		if ctx.Err() != nil {
			break
		}
		fmt.Printf("Broker %d has ended (%s), and starts again in %s.\n", b.id, state, b.restart)
		select {
		case <-time.After(b.restart):
		case <-ctx.Done():
		}
	}
	return nil
}

// serve runs one process of the broker to its end.
func (b broker) serve(ctx context.Context, ready func()) (*os.ProcessState, error) {
	log, err := os.OpenFile(b.logFile(), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o644)
	if err != nil {
		return nil, err
	}
	defer log.Close()
	cmd := b.command()
	cmd.Stderr = log
	stdout, err := cmd.StdoutPipe()
	if err != nil {
		return nil, err
	}
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	defer context.AfterFunc(ctx, func() {
		_ = cmd.Process.Signal(syscall.SIGTERM) // it fails only if the process has ended
		time.AfterFunc(stopGrace, func() {
			if cmd.Process.Kill() == nil {
				fmt.Printf("Broker %d did not stop in %s, and was killed. See %s.\n", b.id, stopGrace, b.logFile())
			}
		})
	})()

	// A broker prints one line, once it is ready.
	if _, err := bufio.NewReader(stdout).ReadString('\n'); err == nil {
		fmt.Printf("Broker %d is ready on %s (HTTP on %s), as process %d.\n", b.id, b.addr(9092), b.addr(9680), cmd.Process.Pid)
		ready()
	}
	_, _ = io.Copy(io.Discard, stdout)
	if err := cmd.Wait(); cmd.ProcessState == nil {
		return nil, err
	}
	return cmd.ProcessState, nil
}

func (b broker) command() *exec.Cmd {
	listeners := "HOST://" + b.addr(9092) + ",INTERNAL://" + b.addr(19092)
	cmd := exec.Command(b.firn, "serve", b.settings)
	cmd.Dir = b.dir
	for _, setting := range []string{
		fmt.Sprint("node.id=", b.id),
		"log.dirs=" + b.name(), // relative, since a comma in a path would divide it
		"listeners=" + listeners,
		"advertised.listeners=" + listeners,
		"http.listener=" + b.addr(9680),
		"etcd.endpoints=" + etcdURL.String(),
	} {
		cmd.Args = append(cmd.Args, "--override", setting)
	}
	// The last value of a variable counts, so the user's can name another bucket.
	bucket := url.URL{Scheme: "file", Path: filepath.Join(b.dir, "bucket")}
	cmd.Env = append([]string{"FIRN_REMOTE_STORAGE_URL=" + bucket.String()}, os.Environ()...)
	// Ctrl-C goes to a whole process group. A broker in this one would take the
	// SIGTERM that follows for a second signal, and end at once.
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	endWithParent(cmd.SysProcAttr)
	return cmd
}

func (b broker) lastWords() string {
	log, err := os.ReadFile(b.logFile())
	if err != nil {
		return err.Error()
	}
	lines := strings.Split(strings.TrimSpace(string(log)), "\n")
	return strings.Join(lines[max(0, len(lines)-reasonLines):], "\n")
}
