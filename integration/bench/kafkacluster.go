package main

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/firn/firn/integration/internal/harness"
)

const (
	kafkaClusterID    = "a2Fma2EtYmVzaWRlLWZpcg"
	kafkaControllerID = trioSize + 1
)

// A kafkaNode is a broker or the controller of a Kafka cluster.
type kafkaNode struct {
	t          *scope
	id         int32
	addr       string
	dir        string
	jvm        []string
	endpoint   *harness.Endpoint
	process    *harness.Process
	properties string
}

// startKafkaTrio starts three brokers, and a fourth process as their controller.
func startKafkaTrio(t *scope, jvm []string) *trio {
	var nodes []*kafkaNode
	for id := range int32(kafkaControllerID) {
		nodes = append(nodes, &kafkaNode{t: t, id: id + 1, addr: harness.FreeAddr(t), dir: t.TempDir(), jvm: jvm})
	}
	brokers, controller := nodes[:trioSize], nodes[trioSize]
	var formats []*harness.Process
	for _, n := range nodes {
		formats = append(formats, n.format(controller.addr))
	}
	for i, n := range nodes {
		if result := formats[i].Wait(t); result.Code != 0 {
			t.Fatalf("format Kafka's node %d:\n%s%s", n.id, result.Stdout, result.Stderr)
		}
	}
	for _, n := range slices.Backward(nodes) {
		n.launch()
	}

	c := &trio{contestant: contestant{name: "Kafka", addr: brokers[0].addr}}
	var addrs []string
	for _, n := range brokers {
		n.awaitReady()
		c.members, c.dataDirs, addrs = append(c.members, n), append(c.dataDirs, n.dataDir()), append(addrs, n.addr)
	}
	c.endpoint = harness.NewEndpoint(t, strings.Join(addrs, ","), trioSize)
	// It is always the same one, so that the JVMs that take over are warm.
	c.victim = func() member { return brokers[0] }
	c.notePIDs()
	return c
}

func (n *kafkaNode) dataDir() string { return filepath.Join(n.dir, "data") }

// format writes the node's settings, and begins to format its disk.
func (n *kafkaNode) format(controller string) *harness.Process {
	role, listener := "broker", "PLAINTEXT"
	if n.id == kafkaControllerID {
		role, listener = "controller", "CONTROLLER"
	}
	var text strings.Builder
	for key, value := range kafkaSettings.With(harness.Settings{
		"process.roles":             role,
		"node.id":                   fmt.Sprint(n.id),
		"listeners":                 listener + "://" + n.addr,
		"controller.listener.names": "CONTROLLER",
		"controller.quorum.voters":  fmt.Sprint(kafkaControllerID, "@", controller),
		"log.dirs":                  n.dataDir(),
		"min.insync.replicas":       "2",
	}) {
		fmt.Fprintf(&text, "%s=%s\n", key, value)
	}
	n.properties, n.endpoint = filepath.Join(n.dir, "server.properties"), harness.NewEndpoint(n.t, n.addr, 1)
	n.t.must("write Kafka's settings", os.WriteFile(n.properties, []byte(text.String()), 0o644))
	return harness.Spawn(n.t, harness.Java(n.t, "kafka.tools.StorageTool", "format", "--cluster-id", kafkaClusterID, "--config", n.properties))
}

func (n *kafkaNode) launch() {
	cmd := harness.Command(n.jvm[0], n.jvm[1:]...)
	cmd.Args = append(cmd.Args, "-cp", harness.KafkaClassPath(n.t), "kafka.Kafka", n.properties)
	n.process = harness.Spawn(n.t, cmd)
}

// awaitReady waits until the broker answers, which it does once it is unfenced.
func (n *kafkaNode) awaitReady() {
	harness.Eventually(n.t, fmt.Sprintf("Kafka's broker %d is ready", n.id), func() error {
		if !n.process.Running() {
			n.t.Fatalf("Kafka's broker %d has ended:\n%s", n.id, n.process.Stderr())
		}
		client := n.endpoint.Client()
		defer client.Close()
		return client.Ping(harness.Context(n.t))
	})
}

func (n *kafkaNode) Start() {
	n.launch()
	n.awaitReady()
}

func (n *kafkaNode) Process() *harness.Process { return n.process }
func (n *kafkaNode) Wait() harness.Result      { return n.process.Wait(n.t) }
