package config

import (
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"
)

// A kafkaSetting is a line of testdata/kafka-settings.txt.
type kafkaSetting struct{ scope, name, typ, def, least, most, synonyms string }

func kafkaSettings(t *testing.T) []kafkaSetting {
	data, err := os.ReadFile("testdata/kafka-settings.txt")
	if err != nil {
		t.Fatal(err)
	}
	var settings []kafkaSetting
	for line := range strings.Lines(string(data)) {
		if f := strings.Fields(line); f[0] != "#" {
			for i := range f {
				if f[i] == "-" {
					f[i] = ""
				}
			}
			settings = append(settings, kafkaSetting{f[0], f[1], f[2], f[3], f[4], f[5], f[6]})
		}
	}
	return settings
}

func TestKafkasShippedFileStarts(t *testing.T) {
	b, err := Load("testdata/kraft.properties", nil, nil)
	if err != nil {
		t.Fatal(err)
	}
	equal(t, b.Listeners, []Listener{plaintext("PLAINTEXT", ":9092", "localhost", 9092)})
	equal(t, b.Etcd.Dir, "/tmp/kraft-combined-logs/_etcd")
	warned(t, b, "no meaning", "process.roles", "num.io.threads", "controller.quorum.bootstrap.servers", "the CONTROLLER listener",
		"share groups", "share.coordinator.state.topic.min.isr")
	warned(t, b, "remote.storage.url is not set")
	equal(t, len(b.Warnings), 2)
	notWarned(t, b, "unknown")
}

func TestEveryKeyOfKafkaIsKnown(t *testing.T) {
	for _, k := range kafkaSettings(t) {
		switch {
		case k.scope == "topic":
			if _, err := topicSetting(k.name); err != nil && strings.Contains(err.Error(), "unknown") {
				t.Error(err)
			}
		case brokerSettings[k.name] == nil && lackingFeature(k.name) == "" && !meaningless.match(k.name):
			t.Errorf("%s is unknown", k.name)
		case brokerSettings[k.name] == nil && newLoader().protectionNear(k.name) != "":
			t.Errorf("%s is taken for a slip", k.name)
		}
	}
}

func TestTableAgreesWithKafka(t *testing.T) {
	ownDefault := []string{
		"node.id", "broker.id", "listeners", "listener.security.protocol.map", "log.dir", "log.dirs",
		"broker.session.timeout.ms", "log.retention.check.interval.ms", "remote.storage.enable",
		"queued.max.request.bytes", "socket.send.buffer.bytes", "socket.receive.buffer.bytes", "replica.socket.receive.buffer.bytes",
		"group.coordinator.rebalance.protocols", "sasl.server.max.receive.size", "ssl.trustmanager.algorithm",
	}
	b := load(t)
	for _, k := range kafkaSettings(t) {
		s := brokerSettings[k.name]
		if k.scope == "topic" {
			s = topicSettings[k.name]
		}
		if s == nil {
			continue
		}
		def := s.def
		if k.scope == "topic" {
			def = string(b.inherited[k.name])
			if ours := strings.Join(append([]string{s.broker}, s.synonyms...), ","); ours != k.synonyms && !strings.HasPrefix(k.name, "remote.") {
				t.Errorf("%s inherits from %s, and in Kafka from %s", k.name, ours, k.synonyms)
			}
		}
		if s.kind.typ.String() != k.typ {
			t.Errorf("%s is a %s, and in Kafka a %s", k.name, s.kind.typ, k.typ)
		}
		if (def != k.def) != slices.Contains(ownDefault, k.name) {
			t.Errorf("the default of %s is %q, and in Kafka %q", k.name, def, k.def)
		}
		if !strings.HasPrefix(k.name, "remote.copy.lag.") {
			checkBound(t, s, k.least, -1)
			checkBound(t, s, k.most, +1)
		}
	}
}

func checkBound(t *testing.T, s *setting, bound string, outward int) {
	t.Helper()
	n, err := strconv.Atoi(bound)
	if err != nil {
		return
	}
	_, at := s.kind.parse(bound)
	_, beyond := s.kind.parse(strconv.Itoa(n + outward))
	if at != nil || beyond == nil {
		t.Errorf("the range of %s%s does not end at %d as in Kafka", s.topic, s.broker, n)
	}
}
