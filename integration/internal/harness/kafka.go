package harness

import (
	"os"
	"path/filepath"
	"strings"
)

// Kafka is a single Apache Kafka broker, to compare Firn with.
type Kafka struct {
	Endpoint
	*Process
	LogDir string
}

// StartKafka formats and starts a broker that is its own controller. The
// optional jvm is a java binary and its flags, in place of those of [Java].
func StartKafka(t T, settings Settings, jvm ...string) *Kafka {
	t.Helper()
	dir, controller := t.TempDir(), FreeAddr(t)
	k := &Kafka{Endpoint: Endpoint{t: t, Addr: FreeAddr(t)}, LogDir: filepath.Join(dir, "data")}
	properties := filepath.Join(dir, "server.properties")
	lines := Settings{
		"process.roles":             "broker,controller",
		"node.id":                   "1",
		"listeners":                 "PLAINTEXT://" + k.Addr + ",CONTROLLER://" + controller,
		"controller.listener.names": "CONTROLLER",
		"controller.quorum.voters":  "1@" + controller,
		"log.dirs":                  k.LogDir,

		"offsets.topic.replication.factor":         "1",
		"transaction.state.log.replication.factor": "1",
		"transaction.state.log.min.isr":            "1",
	}.With(settings).assignments()
	must(t, "write Kafka's settings", os.WriteFile(properties, []byte(strings.Join(lines, "\n")), 0o644))
	Output(t, Java(t, "kafka.tools.StorageTool", "format", "--cluster-id", "a2Fma2EtYmVzaWRlLWZpcg", "--config", properties))

	cmd := Java(t, "kafka.Kafka", properties)
	if len(jvm) > 0 {
		cmd = Command(jvm[0], jvm[1:]...)
		cmd.Args = append(cmd.Args, "-cp", KafkaClassPath(t), "kafka.Kafka", properties)
	}
	k.Process = Spawn(t, cmd)
	t.Cleanup(func() {
		if t.Failed() {
			t.Logf("Kafka's log:\n%s", tail(k.Stderr(), 40))
		}
	})
	must(t, "start Kafka", k.awaitReady(k.listsBroker))
	return k
}

func (k *Kafka) listsBroker() bool {
	brokers, err := k.Admin().ListBrokers(Context(k.t))
	return err == nil && len(brokers) > 0
}
