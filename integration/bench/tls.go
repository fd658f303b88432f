package main

import (
	"crypto/tls"
	"fmt"
	"net"

	"github.com/firn/firn/integration/internal/harness"
)

// tlsRows want Firn no slower. Both brokers spend much of their time in the same cipher.
var tlsRows = []produceRow{
	{"Produce over TLS, 16 KB batches", newLoad, 16, 1, 1, 0, false},
	{"Produce over TLS, 500 KB batches", newLoad, 500, 1, 1, 0, false},
}

// encrypted is hot and produce over TLS. Its brokers are its own, so that a second
// listener is no part of what the other scenarios measure.
func (b *bench) encrypted(t *scope) {
	firn, kafka := b.startEncrypted(t)
	t.within(func(t *scope) { b.encryptedRounds(t, firn, kafka) }) // Topics go while their brokers are up.
}

func (b *bench) encryptedRounds(t *scope, firn, kafka *contestant) {
	const name = "Hot consume over TLS"
	var entries []*entry
	for _, c := range []*contestant{firn, kafka} {
		l, batches := filled(t, c.endpoint.Addr, c.newTopic(t), b.topicBytes)
		if c == kafka {
			_, err := l.reread(c.dial(t), batches, 2*b.priming) // for the JVM to compile
			t.must("prime Kafka", err)
		}
		entries = append(entries, &entry{load: name, server: c, turn: func(t *scope) sample {
			w := c.dial(t)
			return b.timed(t, c, func() (int64, error) { return l.reread(w, batches, b.turn) })
		}})
	}
	for _, row := range tlsRows {
		entries = append(entries, b.produceEntries(t, row, kafka, firn, kafka)...)
	}
	b.alternate(t, entries)
	b.report.figures("TLS", entries, rate, cpuPerGB)
	b.report.wantOf(find(entries, name, firn), rate, atLeast(1), find(entries, name, kafka))
	for _, row := range tlsRows {
		b.report.wantRow(row, find(entries, row.name, firn), find(entries, row.name, kafka))
	}
}

// startEncrypted returns brokers that take their load over TLS, with the same certificate.
// Kafka is held to the suite that Firn chooses: it would pick a longer key, which is slower.
func (b *bench) startEncrypted(t *scope) (firn, kafka *contestant) {
	authority := harness.NewAuthority(t)
	keys, trust := authority.Settings(authority.Issue("broker")), authority.TLS(nil)
	trust.ServerName, trust.MinVersion = "localhost", tls.VersionTLS13

	f := b.newFirn(t, keys)
	door := f.Listen("SSL").Addr
	f.Start()
	firn = f.contestant()
	firn.addr, firn.tls = door, trust
	suite := firn.suite(t)

	jvm, plain, controller := b.kafkaJVM(t), harness.FreeAddr(t), harness.FreeAddr(t)
	kafka = &contestant{name: "Kafka", addr: harness.FreeAddr(t), tls: trust}
	k := harness.NewKafka(t, kafkaSettings.With(keys, harness.Settings{
		"listeners":                      fmt.Sprintf("PLAINTEXT://%s,SSL://%s,CONTROLLER://%s", plain, kafka.addr, controller),
		"controller.quorum.voters":       "1@" + controller,
		"listener.security.protocol.map": "PLAINTEXT:PLAINTEXT,SSL:SSL,CONTROLLER:PLAINTEXT",
		"ssl.cipher.suites":              suite,
	}))
	k.Addr = plain
	k.Launch(jvm...)
	k.AwaitBrokers(1)
	kafka.pids, kafka.endpoint, kafka.dataDirs = []int{k.PID()}, &k.Endpoint, []string{k.LogDir}
	if its := kafka.suite(t); its != suite {
		t.Fatalf("Firn uses %s, and Kafka %s", suite, its)
	}
	b.report.say(fmt.Sprintf("Both brokers use TLS 1.3 with `%s`.", suite))
	return firn, kafka
}

func (c *contestant) suite(t *scope) string {
	w := c.dial(t)
	defer w.Close()
	return tls.CipherSuiteName(w.Conn.(*tls.Conn).ConnectionState().CipherSuite)
}

// secure shakes hands, so that no turn is timed with that.
func secure(t *scope, conn net.Conn, trust *tls.Config) *wire {
	secured := tls.Client(conn, trust)
	t.must("shake hands with "+conn.RemoteAddr().String(), secured.Handshake())
	return newWire(secured)
}
