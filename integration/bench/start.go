package main

import (
	"context"
	"fmt"
	"net"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/firn/firn/integration/internal/harness"
)

const (
	startTarget = 0.1 // of Kafka's time
	startPoll   = 5 * time.Millisecond

	metadataVersion = 12
)

// start times a broker's first start, until it has made a topic and acknowledged a
// record. Kafka's disk is formatted before the clock starts.
func (b *bench) start(t *scope) {
	const name = "Start to first ack"
	s := b.startStore(t)
	entries := []*entry{
		{load: name, server: &contestant{name: "Firn"}, turn: func(t *scope) sample {
			f := harness.NewBroker(t)
			store{s.bucket.Server.NewBucket(t, b.driver), s.proxy}.attach(f)
			defer f.AwaitReady()
			return b.startTurn(t, f.Addr, func() { f.Launch() })
		}},
		{load: name, server: &contestant{name: "Kafka"}, turn: func(t *scope) sample {
			k, jvm := harness.NewKafka(t, kafkaSettings), b.kafkaJVM(t)
			return b.startTurn(t, k.Addr, func() { k.Launch(jvm...) })
		}},
	}
	b.alternateFew(t, entries)
	b.report.figures(name, entries, seconds)
	b.report.wantOf(entries[0], seconds, atMost(startTarget), entries[1])
}

func (b *bench) startTurn(t *scope, addr string, launch func()) sample {
	l, ctx := newLoad("first", 1), harness.Context(t)
	t.must("settle the machine", settle(b.dir, 0))
	began := time.Now()
	launch()
	for {
		err := l.offerOne(ctx, addr)
		if err == nil {
			return sample{elapsed: time.Since(began)}
		}
		if ctx.Err() != nil {
			t.Fatalf("no record was acknowledged: %v", err)
		}
		time.Sleep(startPoll)
	}
}

// offerOne asks for the topic, which has a broker create it, and writes one batch.
func (l load) offerOne(ctx context.Context, addr string) error {
	conn, err := net.Dial("tcp", addr)
	if err != nil {
		return err
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { conn.Close() })()
	w, resp := newWire(conn), &kmsg.MetadataResponse{Version: metadataVersion}
	req := &kmsg.MetadataRequest{Version: metadataVersion, AllowAutoTopicCreation: true, Topics: []kmsg.MetadataRequestTopic{{Topic: &l.topic}}}
	if err := w.exchange(req, resp); err != nil {
		return err
	}
	if len(resp.Topics) != 1 || len(resp.Topics[0].Partitions) != 1 {
		return fmt.Errorf("there is no topic %s", l.topic)
	}
	_, err = l.fill(w, 1)
	return err
}
