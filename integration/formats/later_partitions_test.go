package formats

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/firn/firn/integration/internal/harness"
)

// A refusal is how a broker must take a later format that costs it one partition.
type refusal struct {
	raised string   // the file
	spared []string // files and directories that must not be written to
	// open are the files of a log that goes on. It may sync them, which changes no byte.
	open  []string
	words string // a pattern, of its log
	// provoke asks for what cannot be served, and fails the test on a wrong answer.
	provoke func()
}

// Each of these raises a version in a partition that no other does.
var partitionFormats = map[string]func(*site) refusal{
	"checkpoint": func(s *site) refusal {
		return s.offline("audit.local", 0, s.edit(s.last("broker-1/audit.local-0/checkpoint.json"), raiseSealed))
	},
	"compaction": func(s *site) refusal {
		return s.offline("latest", 0, s.edit(s.last("broker-1/latest-0/compaction.json"), raiseSealed))
	},
	"snapshot": func(s *site) refusal {
		return s.offline("orders", 0, s.edit(s.last("broker-1/orders-0/*.snapshot"), raiseNumber))
	},
	"txnindex": func(s *site) refusal {
		return s.offline("payments", 0, s.raiseAborts(s.files("broker-1/payments-0/*.txnindex")[0]))
	},
	"meta": func(s *site) refusal {
		objects := s.bucket() + "topics/orders-*/1/"
		return s.unreadable("orders", 1, 0, s.edit(s.files(objects + "*.meta")[0], raiseMeta), s.files(objects+"0*"))
	},
	"manifest": func(s *site) refusal {
		dir := s.bucket() + "topics/orders-*/2"
		r := s.unreadable("orders", 2, 0, s.edit(s.committedManifest(dir), raiseListing), s.files(dir))
		r.open = s.files("broker-1/orders-2/*.log") // The bucket has copies, but that cannot be known.
		return r
	},
	"page": func(s *site) refusal {
		objects := s.bucket() + "topics/long-*/0/"
		page := s.edit(s.last(objects+"page.*"), raiseListing)
		return s.unreadable("long", 0, harness.BaseOffset(strings.Replace(page, "/page.", "/", 1)), page, s.files(objects+"0*"))
	},
	"snapshot in a manifest": func(s *site) refusal {
		dir := s.bucket() + "topics/emptied-*/0"
		s.remove("broker-1/emptied-0")
		return s.unreadable("emptied", 0, s.Topics["emptied"].Partitions[0].End, s.edit(s.committedManifest(dir), s.raiseSnapshotInManifest), s.files(dir))
	},
	"snapshot in a meta": func(s *site) refusal {
		dir := s.bucket() + "topics/closed-*/0"
		s.remove("broker-1/closed-0")
		return s.unreadable("closed", 0, 0, s.raiseSnapshotInMeta(dir), s.files(dir))
	},
	"offset": func(s *site) refusal {
		return s.groupUnloaded("reports", 1, valueOf, `an offset of version 104; another version of Firn`)
	},
	"classic group": func(s *site) refusal {
		return s.groupUnloaded("billing", 2, valueOf, `its record has the unknown version 103`)
	},
	"consumer group": func(s *site) refusal {
		return s.groupUnloaded("shipping", 3, valueOf, `has a record of type 3 in the unknown version 100`)
	},
	"type of record": func(s *site) refusal {
		return s.groupUnloaded("search", 1, keyOf, `a record of the unknown type 101; a later version of Firn`)
	},
	"transaction": func(s *site) refusal {
		return s.transactionUnloaded("v2-open", valueOf, `a transaction of version 101 in state \d+; another version of Firn`)
	},
	"transactional id": func(s *site) refusal {
		return s.transactionUnloaded("v2-aborted", keyOf, `names no transactional id; another version of Firn`)
	},
}

func TestAPartitionInALaterFormatIsNamedAndLeftAlone(t *testing.T) {
	t.Parallel()
	rounds := map[string][]string{"all": slices.Sorted(maps.Keys(partitionFormats))}
	if harness.Full() {
		for name := range partitionFormats {
			rounds[name] = []string{name}
		}
	}
	for round, names := range rounds {
		t.Run(round, func(t *testing.T) {
			t.Parallel()
			s := copyOfNewest(t, single)
			var refusals []refusal
			var spared, open []string
			for _, name := range names {
				r := partitionFormats[name](s)
				refusals, spared, open = append(refusals, r), append(spared, r.spared...), append(open, r.open...)
			}
			before := s.checksums(open)
			harness.ExpectUntouched(t, func() { s.runWith(refusals) }, spared...)
			expect(s, "the checksums of the open logs' files", s.checksums(open), before)

			if harness.Full() { // This stands for an upgrade, which must find that nothing was lost.
				s.undoEdits()
				s.start("100")
				s.check()
			}
		})
	}
}

// runWith runs a broker for long enough to evict, upload and sweep all that it will.
func (s *site) runWith(refusals []refusal) {
	s.t.Helper()
	s.start("100")
	for name, topic := range s.Topics {
		if topic.tiered() {
			s.alter(name, harness.EvictAtOnce())
		}
	}
	for _, r := range refusals {
		awaitMatch(s.t, func() string {
			r.provoke()
			return s.brokers[0].Log()
		}, r.words)
	}
	s.create("witness", 1)
	s.putOne(s.client, "witness", 0)
	s.whole().MakeCold("witness")
	harness.Eventually(s.t, "the sweep has run", s.forgotDeletedTopics)
	s.checkTopic("witness")

	status := s.tierStatus()
	for _, r := range refusals {
		if filepath.Ext(r.raised) != ".log" {
			harness.ExpectMatches(s.t, status, r.words, 1)
		}
	}
	s.stop()
	if blame := regexp.MustCompile(`(?i).*(damaged|rebuil|cut a log|is lost).*`).FindString(s.brokers[0].Log()); blame != "" {
		s.t.Errorf("the broker says: %s", blame)
	}
}

func (s *site) checksums(paths []string) map[string]uint32 {
	s.t.Helper()
	sums := map[string]uint32{}
	for _, path := range paths {
		data, err := os.ReadFile(path)
		harness.Check(s.t, err)
		sums[path] = crc32c(data)
	}
	return sums
}

// offline is for a file that keeps its directory from being opened.
func (s *site) offline(topic string, number int32, raised string) refusal {
	objects, _ := filepath.Glob(filepath.Join(s.root, s.bucket(), "topics", topic+"-*", fmt.Sprint(number)))
	return s.unreadable(topic, number, s.Topics[topic].Partitions[number].End-1, raised, append(objects, filepath.Dir(raised)))
}

// unreadable is for a file without which an offset cannot be fetched. Its consumer
// must be left to try again.
func (s *site) unreadable(topic string, number int32, offset int64, raised string, spared []string) refusal {
	return refusal{raised: raised, spared: append(spared, raised), words: refusalOf(raised), provoke: func() {
		req, in := kmsg.NewPtrFetchRequest(), kmsg.NewFetchRequestTopicPartition()
		in.Partition, in.FetchOffset, in.PartitionMaxBytes = number, offset, 1
		req.MinBytes, req.MaxWaitMillis = 1, 20
		req.Topics = []kmsg.FetchRequestTopic{{Topic: topic, TopicID: s.describe(topic).TopicID, Partitions: []kmsg.FetchRequestTopicPartition{in}}}
		resp, err := req.RequestWith(harness.Context(s.t), s.brokers[0].Direct())
		harness.Check(s.t, err)
		p := resp.Topics[0].Partitions[0]
		if err := kerr.ErrorForCode(p.ErrorCode); len(p.RecordBatches) > 0 || err != nil && !kerr.IsRetriable(err) {
			s.t.Fatalf("a fetch that needs %s got %d bytes and %v", raised, len(p.RecordBatches), err)
		}
	}}
}

func (s *site) groupUnloaded(id string, recordType int16, part func(*kmsg.Record) []byte, words string) refusal {
	return s.unloaded(s.raiseRecord("__consumer_offsets", recordType, id, part), words, func() (int16, error) {
		resp, err := (&kmsg.DescribeGroupsRequest{Groups: []string{id}}).RequestWith(harness.Context(s.t), s.brokers[0].Direct())
		if err != nil {
			return 0, err
		}
		return resp.Groups[0].ErrorCode, nil
	})
}

func (s *site) transactionUnloaded(id string, part func(*kmsg.Record) []byte, words string) refusal {
	return s.unloaded(s.raiseRecord("__transaction_state", 0, id, part), words, func() (int16, error) {
		resp, err := (&kmsg.DescribeTransactionsRequest{TransactionalIDs: []string{id}}).RequestWith(harness.Context(s.t), s.brokers[0].Direct())
		if err != nil {
			return 0, err
		}
		return resp.TransactionStates[0].ErrorCode, nil
	})
}

// unloaded is for a record that a coordinator must neither skip nor answer without.
func (s *site) unloaded(raised, words string, describe func() (code int16, err error)) refusal {
	return refusal{raised: raised, open: []string{raised}, words: `cannot load a coordinator's partition.*` + words, provoke: func() {
		code, err := describe()
		harness.Check(s.t, err)
		expect(s, "the answer of the coordinator that needs "+raised, kerr.TypedErrorForCode(code), kerr.CoordinatorLoadInProgress)
	}}
}
