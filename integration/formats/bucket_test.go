package formats

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/firn/firn/integration/internal/harness"
)

func TestEveryFixturesBucketIsReadWithoutABroker(t *testing.T) {
	eachFixture(t, func(s *site) {
		harness.ExpectUntouched(s.t, func() {
			for name, topic := range s.Topics {
				if topic.tiered() {
					s.checkBucket(name)
				}
			}
			harness.Output(s.t, s.onBucket("verify", "--deep"))
		}, s.root)
	}, harness.Size([]string{single}, []string{single, cluster, restored})...)
}

func TestEveryFixtureIsRestoredFromItsBucket(t *testing.T) {
	eachFixture(t, func(s *site) {
		report := s.restore()
		s.start(anHour)
		for name, topic := range s.Topics {
			starts, ends := harness.Offsets{}, report.Ends(name)
			for number, p := range topic.Partitions {
				starts[int32(number)] = p.Start
			}
			expect(s, "the settings of "+name, s.TopicSettings(name), topic.Settings)
			expect(s, "the log starts of "+name, s.Offsets(name, harness.Earliest), starts)
			if topic.tiered() && ends[0] == 0 {
				s.t.Errorf("nothing of %s is restored", name)
			}
			s.checkRecords(name, starts, ends, kgo.ReadCommitted())
		}
		for id, g := range s.Groups {
			if g.Saved {
				expect(s, "the offsets of "+id, s.offsetsOf(id), g.Offsets)
			}
		}
	}, single)
}

// loseAllButTheBucket is for a single broker that is down.
func (s *site) loseAllButTheBucket() {
	s.t.Helper()
	for _, path := range s.files("broker-1/*") {
		if filepath.Base(path) != "_bucket" {
			harness.Check(s.t, os.RemoveAll(path))
		}
	}
}

func (s *site) restore() harness.Restored {
	s.t.Helper()
	s.loseAllButTheBucket()
	return s.brokers[0].Restore()
}

// onBucket prepares a subcommand of firn tier that reads the site's bucket.
func (s *site) onBucket(args ...string) *exec.Cmd {
	return harness.Firn(s.t, slices.Concat([]string{"tier"}, args, []string{filepath.Join(s.root, filepath.Dir(filepath.Clean(s.bucket())))})...)
}

// unprinted matches what a line has, and firn's JSON does not.
var unprinted = regexp.MustCompile(` epoch=\S+ codec=\S+ producer=\S+`)

// checkBucket holds what tier ls and tier cat show of a topic against the site's contents.
func (s *site) checkBucket(name string) {
	s.t.Helper()
	var listed struct {
		Topics []struct {
			States []struct {
				Start int64 `json:"log_start"`
				End   int64 `json:"tiered_end"`
			} `json:"partition_states"`
		}
	}
	harness.Check(s.t, json.Unmarshal([]byte(harness.Output(s.t, s.onBucket("ls", name, "--json"))), &listed))
	t, states := s.Topics[name], listed.Topics[0].States
	var want []string
	for number, p := range t.Partitions {
		state := states[number]
		if state.Start != p.Start || state.End > p.End || t.Cold && state.End != p.End {
			s.t.Errorf("partition %d of %s spans [%d, %d), and is listed as %+v", number, name, p.Start, p.End, state)
		}
		for _, line := range p.Records {
			if offsetOf(line) < state.End && !slices.Contains(p.Aborted, offsetOf(line)) {
				want = append(want, unprinted.ReplaceAllString(line, ""))
			}
		}
	}
	var got []string
	for printed := range strings.Lines(harness.Output(s.t, s.onBucket("cat", name, "--json"))) {
		got = append(got, unprinted.ReplaceAllString(line(s.parseRecord(printed), 0, 0), ""))
	}
	expect(s, "the records of "+name+" in the bucket", got, want)
}

func (s *site) parseRecord(printed string) *kgo.Record {
	s.t.Helper()
	type pair struct{ Key, Value *string }
	var j struct {
		pair
		Offset, Timestamp int64
		Headers           []pair
	}
	harness.Check(s.t, json.Unmarshal([]byte(printed), &j))
	octets := func(text *string) []byte {
		if text == nil {
			return nil
		}
		return append([]byte{}, *text...)
	}
	r := &kgo.Record{Offset: j.Offset, Timestamp: time.UnixMilli(j.Timestamp), Key: octets(j.Key), Value: octets(j.Value)}
	for _, h := range j.Headers {
		r.Headers = append(r.Headers, kgo.RecordHeader{Key: *h.Key, Value: octets(h.Value)})
	}
	return r
}
