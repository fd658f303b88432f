// Package compat runs other projects' clients and tools, unchanged, against three
// brokers whose records are in MinIO. Its tests have no short form, and need
// `make compat-tools`. See docs/testing.md.
package compat

import (
	"os/exec"
	"testing"

	"github.com/firn/firn/integration/internal/harness"
)

func TestMain(m *testing.M) { harness.Main(m) }

// oldKafka is the release, beside harness.KafkaVersion, whose client and tools are tested.
const oldKafka = "2.4.1"

// startCluster starts three brokers on MinIO, with Kafka's defaults for groups.
func startCluster(t *testing.T, settings ...harness.Settings) *harness.Cluster {
	harness.OnlyFull(t)
	// No broker dies here, and none should seem to while JVMs take the cores.
	patient := harness.Settings{"broker.session.timeout.ms": "30000"}
	return harness.StartCluster(t, harness.ClusterSpec{
		Bucket:   harness.SharedMinIO(t).NewBucket(t, "s3"),
		Settings: patient.With(settings...),
	})
}

// runOn runs a parallel subtest on a cluster that it shares with others.
func runOn(t *testing.T, c *harness.Cluster, name string, test func(*testing.T, *harness.Cluster)) {
	t.Run(name, func(t *testing.T) {
		t.Parallel()
		test(t, c.For(t))
	})
}

// startLogged starts a program, and shows how its log begins and ends if the test fails.
func startLogged(t *testing.T, cmd *exec.Cmd) *harness.Process {
	p := harness.Spawn(t, cmd)
	t.Cleanup(func() {
		if !t.Failed() {
			return
		}
		const part = 4000
		log := p.Stderr()
		if len(log) > 2*part {
			log = log[:part] + "\n...\n" + log[len(log)-part:]
		}
		t.Logf("%s said:\n%s", cmd, log)
	})
	return p
}
