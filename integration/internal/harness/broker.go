package harness

import (
	"cmp"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"

	"github.com/twmb/franz-go/pkg/kgo"
)

// Broker is a `firn serve` whose ports and files outlast its restarts. When the
// test ends it is stopped, and the test fails if it ever raced, panicked,
// exited unasked or did not stop cleanly.
type Broker struct {
	Endpoint
	ID       int32 // its node.id, if it is one of a Cluster
	HTTPAddr string
	Dir      string // the working directory

	// These may be changed before any start.
	Settings Settings // passed as --override
	Args     []string // before the overrides: a settings file, say
	Env      []string
	Binary   string   // another build than that of this tree
	Wrapper  []string // a command that execs the rest of its arguments
	Quiet    bool     // a failed test does not show its log

	process *Process   // nil while the broker is meant to be down
	runs    []*Process // every start so far
	frozen  bool
}

// NewBroker prepares a broker without starting it. Unless settings say
// otherwise it has the default file bucket, acts on time promptly, and takes no
// notice of how full the machine's disk is.
func NewBroker(t T, settings ...Settings) *Broker {
	t.Helper()
	b := &Broker{Endpoint: Endpoint{t: t, Addr: FreeAddr(t)}, HTTPAddr: FreeAddr(t), Dir: t.TempDir()}
	b.Settings = Settings{
		"listeners":     "PLAINTEXT://" + b.Addr,
		"http.listener": b.HTTPAddr,
		"log.dirs":      filepath.Join(b.Dir, "data"),

		"log.retention.check.interval.ms": "100",
		"remote.storage.delete.delay.ms":  "500",
		"log.dirs.evict.percent":          "100",
		"log.dirs.min.free.bytes":         "1048576",
	}.With(settings...)
	t.Cleanup(b.finish)
	return b
}

// Secure gives the listener at Addr a security protocol, such as SASL_SSL, which is then its
// name too. Brokers call each other there, unless the cluster is cuttable.
func (b *Broker) Secure(protocol string) {
	for _, key := range []string{"listeners", "advertised.listeners"} {
		if listeners, ok := b.Settings[key]; ok {
			b.Settings[key] = strings.Replace(listeners, "PLAINTEXT://"+b.Addr, protocol+"://"+b.Addr, 1)
		}
	}
	if protocols, ok := b.Settings["listener.security.protocol.map"]; ok {
		b.Settings["listener.security.protocol.map"] = protocols + "," + protocol + ":" + protocol
	}
	b.Settings["inter.broker.listener.name"] = cmp.Or(b.Settings["inter.broker.listener.name"], protocol)
}

// Listen adds a listener that is named for its security protocol, and returns it as an
// endpoint whose clients have opts.
func (b *Broker) Listen(protocol string, opts ...kgo.Opt) *Endpoint {
	e := &Endpoint{t: b.t, Addr: FreeAddr(b.t), replicas: b.replicas, opts: opts}
	b.Settings["listeners"] += "," + protocol + "://" + e.Addr
	return e
}

// StartBroker is NewBroker and Start.
func StartBroker(t T, settings ...Settings) *Broker {
	t.Helper()
	b := NewBroker(t, settings...)
	b.Start()
	return b
}

// Start starts the broker and waits for its ready line.
func (b *Broker) Start() {
	b.t.Helper()
	b.Launch()
	b.AwaitReady()
}

// AwaitReady waits for the ready line of a broker that has been launched.
func (b *Broker) AwaitReady() {
	b.t.Helper()
	p := b.Process()
	err := p.awaitReady(func() bool { return strings.Contains(p.Stdout(), "\n") })
	if err != nil {
		p.Signal(syscall.SIGQUIT)
		b.Wait()
		b.t.Fatalf("start the broker: %v", err)
	}
}

// StartRefused starts a broker that must give up with an error, and returns
// its standard error.
func (b *Broker) StartRefused() string {
	b.t.Helper()
	p := b.Launch()
	if p.awaitReady(func() bool { return p.Stdout() != "" }) == nil {
		b.t.Fatalf("the broker started, but should have refused to")
	}
	result := b.Wait()
	if result.Code == 0 {
		b.t.Fatalf("the broker refused to start, but exited with 0")
	}
	return result.Stderr
}

// RunToFault starts a broker that must stop by itself with an error, before it
// is ready or after, and returns its standard error.
func (b *Broker) RunToFault() string {
	b.t.Helper()
	if p := b.Launch(); !p.exitsWithin(Patience) {
		b.t.Fatalf("the broker goes on running, but should have stopped")
	}
	result := b.Wait()
	if result.Code != 1 {
		b.t.Fatalf("the broker exited with %d, not 1", result.Code)
	}
	return result.Stderr
}

// Launch starts the broker and does not wait for it.
func (b *Broker) Launch() *Process {
	b.t.Helper()
	if b.process != nil {
		b.t.Fatalf("the broker is running already")
	}
	argv := slices.Concat(b.Wrapper, []string{cmp.Or(b.Binary, Binary(b.t)), "serve"}, b.Args)
	for _, assignment := range b.Settings.assignments() {
		argv = append(argv, "--override", assignment)
	}
	cmd := Command(argv[0], argv[1:]...)
	cmd.Dir, cmd.Env = b.Dir, append(cmd.Env, b.Env...)
	p, err := spawn(cmd)
	must(b.t, "start the broker", err)
	b.process, b.runs, b.frozen = p, append(b.runs, p), false
	return p
}

func (s Settings) assignments() []string {
	var lines []string
	for _, key := range slices.Sorted(maps.Keys(s)) {
		lines = append(lines, key+"="+s[key])
	}
	return lines
}

// Stop sends SIGTERM, on which the broker must exit with 0.
func (b *Broker) Stop() {
	b.t.Helper()
	b.signal(syscall.SIGTERM)
	b.awaitEnd(syscall.SIGTERM)
}

// Kill sends SIGKILL and waits for the broker to go.
func (b *Broker) Kill() {
	b.t.Helper()
	b.signal(syscall.SIGKILL)
	b.awaitEnd(syscall.SIGKILL)
}

// Restart stops the broker cleanly and starts it again.
func (b *Broker) Restart() {
	b.t.Helper()
	b.Stop()
	b.Start()
}

func (b *Broker) signal(sig syscall.Signal) {
	b.t.Helper()
	if !b.Running() {
		b.t.Errorf("the broker on %s was not running when it was to be stopped", b.Addr)
	}
	b.Process().Signal(sig)
	if b.frozen {
		b.Thaw()
	}
}

func (b *Broker) awaitEnd(sig syscall.Signal) {
	b.t.Helper()
	if result := b.Wait(); sig == syscall.SIGTERM && result.Code != 0 {
		b.t.Errorf("the broker on %s exited with %d on SIGTERM", b.Addr, result.Code)
	}
}

// Freeze suspends the broker. Its connections stay open and silent.
func (b *Broker) Freeze() {
	b.frozen = true
	b.Process().Freeze()
}

// Thaw lets a frozen broker go on.
func (b *Broker) Thaw() {
	b.frozen = false
	b.Process().Signal(syscall.SIGCONT)
}

// WipeDisk empties the log directories of a broker that is down.
func (b *Broker) WipeDisk() {
	b.t.Helper()
	if b.Running() {
		b.t.Fatalf("the broker still runs on the disk that is to be wiped")
	}
	for _, dir := range b.LogDirs() {
		must(b.t, "wipe a disk", os.RemoveAll(dir))
	}
}

// Direct returns what sends a request to this very broker, whichever leads, and
// does not retry it.
func (b *Broker) Direct() *kgo.Broker { return b.adminClient().SeedBrokers()[0] }

// Wait waits for an exit that the test has brought about some other way.
func (b *Broker) Wait() Result {
	b.t.Helper()
	b.process = nil
	return b.Process().Wait(b.t)
}

// Running reports whether the broker's process is alive.
func (b *Broker) Running() bool { return b.process != nil && b.process.Running() }

// Process returns the process of the latest start.
func (b *Broker) Process() *Process { return b.runs[len(b.runs)-1] }

// Runs returns the process of each start so far.
func (b *Broker) Runs() []*Process { return slices.Clone(b.runs) }

// Ready reports whether the broker has said so since its latest start.
func (b *Broker) Ready() bool { return b.Running() && strings.Contains(b.Process().Stdout(), "\n") }

// Log returns what the broker has logged since its latest start.
func (b *Broker) Log() string { return b.Process().Stderr() }

// crashReport matches the first line of what the Go runtime prints of a bug.
var crashReport = regexp.MustCompile(`(?m)^(WARNING: DATA RACE|panic: |fatal error: )`)

func (b *Broker) finish() {
	defer b.report() // even if Stop ends the goroutine
	if b.process != nil {
		b.Stop()
	}
}

func (b *Broker) report() {
	for i, run := range b.runs {
		log := run.Stderr()
		if at := crashReport.FindStringIndex(log); at != nil {
			b.t.Errorf("start %d of the broker raced or crashed:\n%s", i+1, log[at[0]:min(len(log), at[0]+8<<10)])
		}
	}
	if !b.t.Failed() || b.Quiet {
		return
	}
	for i := max(0, len(b.runs)-3); i < len(b.runs); i++ {
		log := b.runs[i].Stderr()
		if !strings.Contains(log, "SIGQUIT") { // a hang shows only in the whole dump
			log = tail(log, 40)
		}
		b.t.Logf("log of start %d of broker %s on %s:\n%s", i+1, cmp.Or(b.Settings["node.id"], "1"), b.Addr, log)
	}
}

// Firn prepares a run of the firn binary.
func Firn(t T, args ...string) *exec.Cmd {
	t.Helper()
	return Command(Binary(t), args...)
}

// CLI runs a firn command, such as "topic", "list", against the server.
func (e *Endpoint) CLI(stdin string, args ...string) Result {
	e.t.Helper()
	cmd := Firn(e.t, slices.Concat(args, []string{"--bootstrap-server", e.Addr})...)
	cmd.Stdin = strings.NewReader(stdin)
	result := Run(e.t, cmd)
	if crashReport.MatchString(result.Stderr) {
		e.t.Errorf("%s raced or crashed:\n%s", cmd, result.Stderr)
	}
	return result
}
