package harness

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
)

// Kafka is an Apache Kafka broker, to compare Firn with.
type Kafka struct {
	Endpoint
	*Process
	LogDir string

	properties string // the path of its settings
}

// StartKafka formats and starts a broker that is its own controller. The
// optional jvm is a java binary and its flags, in place of those of [Java].
func StartKafka(t T, settings Settings, jvm ...string) *Kafka {
	t.Helper()
	return StartKafkaCluster(t, 1, settings, jvm...)[0]
}

// StartKafkaCluster is StartKafka for several brokers, whose ids count from 1.
// The first is also the controller.
func StartKafkaCluster(t T, brokers int, settings Settings, jvm ...string) []*Kafka {
	t.Helper()
	cluster, controller := make([]*Kafka, brokers), FreeAddr(t)
	for i := range cluster {
		cluster[i] = newKafka(t, i+1, controller, settings)
	}
	for _, k := range cluster {
		k.Launch(jvm...)
	}
	for _, k := range cluster {
		k.AwaitBrokers(brokers)
	}
	return cluster
}

// AwaitBrokers waits until a broker that has been launched lists that many at Addr.
func (k *Kafka) AwaitBrokers(n int) {
	k.t.Helper()
	must(k.t, "start Kafka", k.awaitReady(func() bool {
		listed, err := k.Admin().ListBrokers(Context(k.t))
		return err == nil && len(listed) == n
	}))
}

// NewKafka formats a broker that is its own controller, without starting it.
func NewKafka(t T, settings Settings) *Kafka {
	t.Helper()
	return newKafka(t, 1, FreeAddr(t), settings)
}

// newKafka writes a broker's settings and formats its disk.
func newKafka(t T, id int, controller string, settings Settings) *Kafka {
	t.Helper()
	dir := t.TempDir()
	k := &Kafka{Endpoint: Endpoint{t: t, Addr: FreeAddr(t)}, LogDir: filepath.Join(dir, "data"), properties: filepath.Join(dir, "server.properties")}
	roles, listeners := "broker", "PLAINTEXT://"+k.Addr
	if id == 1 {
		roles, listeners = roles+",controller", listeners+",CONTROLLER://"+controller
	}
	lines := Settings{
		"process.roles":             roles,
		"node.id":                   fmt.Sprint(id),
		"listeners":                 listeners,
		"controller.listener.names": "CONTROLLER",
		"controller.quorum.voters":  "1@" + controller,
		"log.dirs":                  k.LogDir,

		"offsets.topic.replication.factor":         "1",
		"transaction.state.log.replication.factor": "1",
		"transaction.state.log.min.isr":            "1",
	}.With(settings).assignments()
	must(t, "write Kafka's settings", os.WriteFile(k.properties, []byte(strings.Join(lines, "\n")), 0o644))
	Output(t, Java(t, "kafka.tools.StorageTool", "format", "--cluster-id", "a2Fma2EtYmVzaWRlLWZpcg", "--config", k.properties))
	return k
}

// Launch starts the broker and does not wait for it.
func (k *Kafka) Launch(jvm ...string) {
	k.t.Helper()
	cmd := Java(k.t, "kafka.Kafka", k.properties)
	if len(jvm) > 0 {
		cmd = Command(jvm[0], jvm[1:]...)
		cmd.Args = append(cmd.Args, "-cp", KafkaClassPath(k.t), "kafka.Kafka", k.properties)
	}
	k.Process = Spawn(k.t, cmd)
	k.t.Cleanup(func() {
		if k.t.Failed() {
			k.t.Logf("Kafka's log:\n%s", tail(k.Stderr(), 40))
		}
	})
}
