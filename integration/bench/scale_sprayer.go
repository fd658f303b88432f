package main

import (
	"errors"
	"fmt"
	"net"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/firn/firn/integration/internal/harness"
)

const (
	// sprayPause spaces requests for metadata, whose answers name every partition.
	sprayPause = 100 * time.Millisecond

	createTopicsVersion = 7
)

// A sprayer writes one record to every partition of a topic, with a single request
// to each leader, so that it takes little of the brokers' cores.
type sprayer struct {
	load
	// next holds, by partition, the offset after the last acknowledged record.
	next []int64
}

func newSprayer(topic string, partitions int) *sprayer {
	return &sprayer{load: newLoad(topic, 1), next: make([]int64, partitions)}
}

func (s *sprayer) createTopic(w *wire) error {
	req := &kmsg.CreateTopicsRequest{Version: createTopicsVersion, TimeoutMillis: int32(harness.Patience.Milliseconds())}
	req.Topics = []kmsg.CreateTopicsRequestTopic{{Topic: s.topic, NumPartitions: int32(len(s.next)), ReplicationFactor: trioSize}}
	resp := &kmsg.CreateTopicsResponse{Version: createTopicsVersion}
	if err := w.exchange(req, resp); err != nil {
		return err
	}
	return kerr.ErrorForCode(resp.Topics[0].ErrorCode)
}

// until asks the broker at addr for the topic's metadata until done accepts it.
func (s *sprayer) until(t *scope, addr, what string, done func(*kmsg.MetadataResponse) bool) {
	w := dial(t, addr) // whose deadline bounds the loop
	defer w.Close()
	req := &kmsg.MetadataRequest{Version: metadataVersion, Topics: []kmsg.MetadataRequestTopic{{Topic: &s.topic}}}
	for ; ; time.Sleep(sprayPause) {
		resp := &kmsg.MetadataResponse{Version: metadataVersion}
		t.must("wait until "+what, w.exchange(req, resp))
		if len(resp.Topics[0].Partitions) == len(s.next) && done(resp) {
			return
		}
	}
}

// awaitWhole waits until the broker at addr sees every replica in sync.
func (s *sprayer) awaitWhole(t *scope, addr string) {
	s.until(t, addr, "the ISRs are whole", func(resp *kmsg.MetadataResponse) bool {
		return !slices.ContainsFunc(resp.Topics[0].Partitions, func(p kmsg.MetadataResponseTopicPartition) bool { return len(p.ISR) != trioSize })
	})
}

// writeAll returns once every partition has acknowledged a new record. It learns
// the leaders from the broker at addr.
func (s *sprayer) writeAll(t *scope, addr string) {
	written := make([]bool, len(s.next))
	s.until(t, addr, "every partition takes a write", func(resp *kmsg.MetadataResponse) bool {
		byLeader := map[int32][]kmsg.ProduceRequestTopicPartition{}
		for _, p := range resp.Topics[0].Partitions {
			if !written[p.Partition] {
				byLeader[p.Leader] = append(byLeader[p.Leader], kmsg.ProduceRequestTopicPartition{Partition: p.Partition, Records: s.batch})
			}
		}
		var sending sync.WaitGroup
		faults := make([]error, len(resp.Brokers))
		for i, b := range resp.Brokers {
			if partitions := byLeader[b.NodeID]; len(partitions) > 0 {
				sending.Go(func() { faults[i] = s.send(net.JoinHostPort(b.Host, strconv.Itoa(int(b.Port))), partitions, written) })
			}
		}
		sending.Wait()
		t.must("write to "+s.topic, errors.Join(faults...))
		return !slices.Contains(written, false)
	})
}

// send marks the partitions that acknowledge. It fails only for what a client would
// not retry, and for an acknowledgement at an offset that an earlier one had.
func (s *sprayer) send(addr string, partitions []kmsg.ProduceRequestTopicPartition, written []bool) error {
	for _, p := range s.offer(addr, partitions) {
		err := kerr.ErrorForCode(p.ErrorCode)
		switch {
		case kerr.IsRetriable(err):
		case err != nil:
			return fmt.Errorf("partition %d: %w", p.Partition, err)
		case p.BaseOffset < s.next[p.Partition]:
			return fmt.Errorf("partition %d has acknowledged offset %d twice", p.Partition, p.BaseOffset)
		default:
			written[p.Partition], s.next[p.Partition] = true, p.BaseOffset+1
		}
	}
	return nil
}

// offer returns a broker's answers, of which one that is dead gives none.
func (s *sprayer) offer(addr string, partitions []kmsg.ProduceRequestTopicPartition) []kmsg.ProduceResponseTopicPartition {
	conn, err := net.Dial("tcp", addr)
	if err != nil {
		return nil
	}
	defer conn.Close()
	req := &kmsg.ProduceRequest{Version: produceVersion, Acks: acksAll, TimeoutMillis: 30_000}
	req.Topics = []kmsg.ProduceRequestTopic{{Topic: s.topic, Partitions: partitions}}
	resp := &kmsg.ProduceResponse{Version: produceVersion}
	if conn.SetDeadline(time.Now().Add(harness.Patience)) != nil || newWire(conn).exchange(req, resp) != nil {
		return nil
	}
	return resp.Topics[0].Partitions
}
