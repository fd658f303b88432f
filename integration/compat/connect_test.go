package compat

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/firn/firn/integration/internal/harness"
)

// connectJars names the jars of Kafka Connect, its file connectors and MirrorMaker 2.
const connectJars = "connect-3.9.1"

// pluginDiscovery spares a worker the scan of its jars, which takes seconds.
const pluginDiscovery = "service_load"

// A first worker copies a file to a topic, exactly once, and is killed. A second
// learns the connector and its position from the brokers, copies the rest, and
// writes the topic, which is cold by then, to another file.
func TestKafkaToolConnectMovesAFileThroughATopic(t *testing.T) {
	c := startCluster(t)
	const topic, count = "piped", 500
	c.NewTopic(topic, 1, harness.SegmentPerBatch())
	source, sink := filepath.Join(t.TempDir(), "source"), filepath.Join(t.TempDir(), "sink")
	file, err := os.Create(source)
	harness.Check(t, err)
	defer file.Close()

	var lines []string
	random := rand.New(rand.NewPCG(1, 1))
	reader := c.Consumer(topic, harness.Offsets{0: 0}, kgo.FetchIsolationLevel(kgo.ReadCommitted()))
	extend := func() {
		t.Helper()
		from := len(lines)
		for range count {
			lines = append(lines, fmt.Sprintf("%d %s\n", len(lines), harness.Text(random, 200)))
		}
		_, err := file.WriteString(strings.Join(lines[from:], ""))
		harness.Check(t, err)
		var got []string
		for ctx := harness.Context(t); len(got) < count; {
			fetches := reader.PollFetches(ctx)
			harness.Check(t, fetches.Err())
			fetches.EachRecord(func(r *kgo.Record) { got = append(got, string(r.Value)+"\n") })
		}
		expectSameLines(t, got, lines[from:])
	}

	first := startWorker(t, c)
	first.create("source", harness.Settings{
		"connector.class": "FileStreamSource", "file": source, "topic": topic, "batch.size": "100", "exactly.once.support": "required",
	})
	extend()
	first.Kill()

	second := startWorker(t, c)
	extend()
	awaitStable(t, c, topic)
	c.MakeCold(topic)
	second.create("sink", harness.Settings{
		"connector.class": "FileStreamSink", "file": sink, "topics": topic, "consumer.override.isolation.level": "read_committed",
	})
	records := readCommitted(&c.Endpoint, topic)
	if !records[0].Attrs.IsTransactional() {
		t.Errorf("the source connector wrote outside a transaction")
	}
	awaitOffsets(t, &c.Endpoint, "connect-sink", following(records))
	written, err := os.ReadFile(sink)
	harness.Check(t, err)
	expectSameLines(t, slices.Collect(strings.Lines(string(written))), lines)
	second.awaitRunning("source")
}

// worker is a worker of Kafka Connect in distributed mode.
type worker struct {
	*harness.Process
	t   *testing.T
	url string
}

func startWorker(t *testing.T, c *harness.Cluster) worker {
	const asText = "org.apache.kafka.connect.storage.StringConverter"
	url := "http://" + harness.FreeAddr(t)
	w := worker{t: t, url: url, Process: startConnect(t, "cli.ConnectDistributed", harness.Settings{
		"bootstrap.servers": c.Addr, "listeners": url, "group.id": "workers", "plugin.discovery": pluginDiscovery,
		"key.converter": asText, "value.converter": asText,
		"config.storage.topic": "connect-configs", "offset.storage.topic": "connect-offsets", "status.storage.topic": "connect-status",
		"exactly.once.source.support": "enabled", "offset.flush.interval.ms": "500",
		// A dead worker's connectors move on as soon as the brokers allow.
		"session.timeout.ms": "6000", "heartbeat.interval.ms": "500", "scheduled.rebalance.max.delay.ms": "0",
	})}
	harness.Eventually(t, "the worker is healthy", func() error {
		_, err := w.call(http.MethodGet, "/health", nil)
		return err
	})
	return w
}

// startConnect starts a class of org.apache.kafka.connect on a file of settings.
func startConnect(t *testing.T, class string, settings harness.Settings) *harness.Process {
	var text []byte
	for key, value := range settings {
		text = fmt.Appendf(text, "%s=%s\n", key, value)
	}
	path := filepath.Join(t.TempDir(), "connect.properties")
	harness.Check(t, os.WriteFile(path, text, 0o644))
	return startLogged(t, harness.JavaOn(t, connectJars, "org.apache.kafka.connect."+class, path))
}

// call makes a request of the REST API, and returns the body of a success.
func (w worker) call(method, path string, body []byte) ([]byte, error) {
	if !w.Running() {
		w.t.Fatalf("the worker has exited")
	}
	req, err := http.NewRequestWithContext(harness.Context(w.t), method, w.url+path, bytes.NewReader(body))
	harness.Check(w.t, err)
	req.Header.Set("Content-Type", "application/json")
	resp, err := http.DefaultClient.Do(req)
	if err != nil {
		return nil, err
	}
	defer resp.Body.Close()
	answer, err := io.ReadAll(resp.Body)
	if resp.StatusCode >= http.StatusMultipleChoices {
		return nil, fmt.Errorf("%s %s: %s: %s", method, path, resp.Status, answer)
	}
	return answer, err
}

func (w worker) create(connector string, settings harness.Settings) {
	w.t.Helper()
	body, err := json.Marshal(settings)
	harness.Check(w.t, err)
	_, err = w.call(http.MethodPut, "/connectors/"+connector+"/config", body)
	harness.Check(w.t, err)
	w.awaitRunning(connector)
}

// awaitRunning waits until the status topic says that this worker runs a connector
// and its one task.
func (w worker) awaitRunning(connector string) {
	w.t.Helper()
	running := fmt.Appendf(nil, `"state":"RUNNING","worker_id":%q`, strings.TrimPrefix(w.url, "http://"))
	harness.Eventually(w.t, connector+" runs", func() error {
		status, err := w.call(http.MethodGet, "/connectors/"+connector+"/status", nil)
		if err == nil && bytes.Count(status, running) != 2 {
			return fmt.Errorf("its status is %s", status)
		}
		return err
	})
}
