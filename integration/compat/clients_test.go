package compat

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/firn/firn/integration/internal/harness"
)

// A program drives one client, with its default settings but for those given.
// It is started with one of these:
//
//	produce ADDRESSES TOPIC
//	consume ADDRESSES TOPIC GROUP [SETTING=VALUE]...
//
// produce sends each input line of key and value, split by a tab, and fails unless
// all are acknowledged. consume begins where the group has committed, or else at
// the start. It prints partition, offset, key and value, split by tabs, and
// commits what it has printed. On SIGTERM it leaves the group.
type program func(t harness.T, args ...string) *exec.Cmd

// client is a program with the settings of its consumers, and how those make
// their group look.
type client struct {
	name               string
	program            program
	protocol, assignor string
	settings           []string
}

func TestClientsProduceConsumeInAGroupCommitAndResume(t *testing.T) {
	c := startCluster(t)
	for _, cl := range allClients(t) {
		runOn(t, c, cl.name, cl.test)
	}
}

func allClients(t *testing.T) []client {
	inGo := buildGoClients(t)
	java := harness.CompileJava(t, harness.KafkaVersion, "testdata/WithJava.java")
	oldJava := harness.CompileJava(t, oldKafka, "testdata/WithJava.java")
	confluent := inPython("with_confluent_kafka.py")
	const strategy = "partition.assignment.strategy=org.apache.kafka.clients.consumer."

	return []client{
		{"java-range", java, classic, "range", nil},
		{"java-round-robin", java, classic, "roundrobin", []string{strategy + "RoundRobinAssignor"}},
		{"java-sticky", java, classic, "sticky", []string{strategy + "StickyAssignor"}},
		{"java-cooperative-sticky", java, classic, "cooperative-sticky", []string{strategy + "CooperativeStickyAssignor"}},
		{"java-848-uniform", java, kip848, "uniform", []string{"group.protocol=consumer"}},
		{"java-848-range", java, kip848, "range", []string{"group.protocol=consumer", "group.remote.assignor=range"}},
		{"java-" + oldKafka, oldJava, classic, "range", nil},
		{"kcat", kcat, classic, "range", nil},
		{"confluent-kafka", confluent, classic, "range", nil},
		{"confluent-kafka-848", confluent, kip848, "uniform", []string{"group.protocol=consumer"}},
		{"kafka-python", inPython("with_kafka_python.py"), classic, "range", nil},
		{"sarama", inGo("sarama"), classic, "range", nil},
		{"sarama-newest-requests", inGo("sarama-newest"), classic, "range", nil},
		{"kafka-go", inGo("kafka-go"), classic, "range", nil},
		{"kafkajs", kafkaJS, classic, "RoundRobinAssigner", nil},
	}
}

// test has a first member read cold records and leave, a second resume in the
// cold tier where it left off, and a third join that one and share what follows.
func (cl client) test(t *testing.T, c *harness.Cluster) {
	g := group{t: t, c: c, id: cl.name, topic: cl.name, protocol: cl.protocol}
	c.NewTopic(g.topic, partitions)
	f := feed{t: t, c: c, topic: g.topic, producer: func() *exec.Cmd { return cl.program(t, "produce", c.Addr, g.topic) }}
	join := func() *member {
		return startMember(t, cl.program(t, append([]string{"consume", c.Addr, g.topic, g.id}, cl.settings...)...), placed)
	}

	records := f.writeCold()
	first := join()
	expectRead(t, records, first)
	g.awaitCommitted()
	first.leave()
	g.awaitEmpty()

	records = f.writeCold()
	second := join()
	expectRead(t, records, second)
	g.awaitCommitted()

	third := join()
	g.awaitPair(cl.assignor)
	expectShared(t, f.write(), second, third)
	g.awaitCommitted()
	second.leave()
	third.leave()
}

// buildGoClients returns what makes a program of a library in goclients.
func buildGoClients(t *testing.T) func(library string) program {
	goClients := filepath.Join(t.TempDir(), "goclients")
	harness.Output(t, harness.Command("go", "build", "-C", "goclients", "-buildvcs=false", "-o", goClients))
	return func(library string) program {
		return func(_ harness.T, args ...string) *exec.Cmd {
			return harness.Command(goClients, append([]string{library}, args...)...)
		}
	}
}

func inPython(script string) program {
	return func(t harness.T, args ...string) *exec.Cmd {
		python := harness.Installed(t, "the Python clients", "python", "bin", "python")
		return harness.Command(python, append([]string{"-I", "-X", "utf8", filepath.Join("testdata", script)}, args...)...)
	}
}

func kafkaJS(t harness.T, args ...string) *exec.Cmd {
	cmd := harness.Command(harness.Tool(t, "node"), append([]string{"testdata/with_kafkajs.js"}, args...)...)
	cmd.Env = append(cmd.Env, "NODE_PATH="+harness.Installed(t, "kafkajs", "node", "node_modules"))
	return cmd
}

// kcat needs no program around it, only other words for the same arguments.
func kcat(t harness.T, args ...string) *exec.Cmd {
	verb, addrs, topic := args[0], args[1], args[2]
	// -F keeps the user's own kcat.conf out of it.
	cmd := harness.Command(harness.Tool(t, "kcat"), "-F", os.DevNull, "-b", addrs)
	if verb == "produce" {
		cmd.Args = append(cmd.Args, "-P", "-t", topic, "-K", `\t`)
	} else {
		cmd.Args = append(cmd.Args, "-G", args[3], "-u", "-f", `%p\t%o\t%k\t%s\n`,
			"-X", "auto.offset.reset=earliest", "-X", "check.crcs=true", topic)
	}
	return cmd
}
