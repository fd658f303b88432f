package formats

import (
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/firn/firn/integration/internal/harness"
)

// These run transactions, and note in the site's contents what should come of them.

const transactionTimeout = 15 * time.Minute

// begin leaves a transaction open with two batches in a topic's first partition. In
// the newer flow it also holds an offset.
func (s *site) begin(id string, flow harness.Flow, topic string) {
	s.t.Helper()
	client := s.Client(flow.Opt(), kgo.TransactionalID(id), kgo.TransactionTimeout(transactionTimeout))
	harness.Check(s.t, client.BeginTransaction())
	x := &transaction{Flow: flow, State: "Ongoing", Topic: topic}
	for range 2 {
		r := s.putOne(client, topic, 0)
		x.ProducerID, x.Epoch, x.Offsets = r.ProducerID, r.ProducerEpoch, append(x.Offsets, r.Offset)
	}
	if s.Transactions[id] = x; flow == harness.Older {
		return
	}
	at := s.position(topic)
	ask(s, client, &kmsg.TxnOffsetCommitRequest{
		TransactionalID: id, Group: id, ProducerID: x.ProducerID, ProducerEpoch: x.Epoch, Generation: -1,
		Topics: []kmsg.TxnOffsetCommitRequestTopic{{
			Topic: topic, Partitions: []kmsg.TxnOffsetCommitRequestTopicPartition{{Offset: at.Offset, LeaderEpoch: at.LeaderEpoch, Metadata: &at.Metadata}},
		}},
	}, func(resp *kmsg.TxnOffsetCommitResponse) int16 { return resp.Topics[0].Partitions[0].ErrorCode })
	s.group(id)
	x.Pending = &at
}

// end ends an open transaction as its producer would, and waits for its markers.
func (s *site) end(id string, outcome harness.Outcome) {
	s.t.Helper()
	x := s.Transactions[id]
	req := &kmsg.EndTxnRequest{TransactionalID: id, ProducerID: x.ProducerID, ProducerEpoch: x.Epoch, Commit: outcome == harness.Committed}
	resp := ask(s, s.Client(x.Flow.Opt()), req, func(resp *kmsg.EndTxnResponse) int16 { return resp.ErrorCode })
	ended := &transaction{Flow: x.Flow, State: "CompleteCommit", ProducerID: x.ProducerID, Epoch: x.Epoch}
	if x.Flow == harness.Version2 {
		ended.ProducerID, ended.Epoch = resp.ProducerID, resp.ProducerEpoch
	}
	p := s.Topics[x.Topic].Partitions[0]
	if !req.Commit {
		ended.State, p.Aborted = "CompleteAbort", append(p.Aborted, x.Offsets...)
	} else if x.Pending != nil {
		s.Groups[id].Offsets[x.Topic+" 0"] = *x.Pending
	}
	s.Transactions[id] = ended
	harness.Eventually(s.t, id+" is complete", func() error { return s.compareTransaction(id) })
	p.End++
	p.EpochEnds[s.describe(x.Topic).Partitions[0].LeaderEpoch] = p.End
}

// renew has the producer of a transaction that has ended ask for its next epoch.
func (s *site) renew(id string) {
	s.t.Helper()
	x := s.Transactions[id]
	x.Epoch, x.State, x.Renewed = s.epochAfter(id, x.Epoch), "Empty", true
}

func (s *site) epochAfter(id string, epoch int16) int16 {
	s.t.Helper()
	return ask(s, s.client, &kmsg.InitProducerIDRequest{
		TransactionalID: &id, TransactionTimeoutMillis: int32(transactionTimeout.Milliseconds()),
		ProducerID: s.Transactions[id].ProducerID, ProducerEpoch: epoch,
	}, func(resp *kmsg.InitProducerIDResponse) int16 { return resp.ErrorCode }).ProducerEpoch
}
