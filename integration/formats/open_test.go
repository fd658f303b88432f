package formats

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/firn/firn/integration/internal/harness"
)

func TestEveryFixtureOpensAndCarriesOn(t *testing.T) {
	eachFixture(t, openAndCarryOn, single, cluster, restored)
}

// The producers and epochs that the bucket holds are read only after a loss.
func TestEveryFixturesColdTopicsComeBackFromTheBucket(t *testing.T) {
	eachFixture(t, func(s *site) {
		for name, topic := range s.Topics {
			if topic.Cold {
				s.remove("broker-*/" + name + "-*")
			}
		}
		s.start(anHour)
		s.check()
	}, harness.Size([]string{single}, []string{single, cluster})...)
}

func eachFixture(t *testing.T, test func(*site), shapes ...string) {
	t.Parallel()
	for _, version := range versions(t) {
		for _, shape := range shapes {
			if shape == restored && filepath.Base(version) == "1" {
				continue
			}
			t.Run(filepath.Base(version)+"/"+shape, func(t *testing.T) {
				t.Parallel()
				test(copyOf(t, filepath.Join(version, shape)))
			})
		}
	}
}

func openAndCarryOn(s *site) {
	s.start(anHour) // so that the tombstone outlasts the slowest broker's start
	s.check()

	// What was open ends, in turn by a commit and an abort.
	outcomes := []harness.Outcome{harness.Committed, harness.Aborted}
	for _, id := range slices.Backward(slices.Sorted(maps.Keys(s.Transactions))) {
		if s.Transactions[id].State == "Ongoing" {
			s.end(id, outcomes[0])
			slices.Reverse(outcomes)
		}
	}
	for name, topic := range s.Topics {
		for number := range int32(len(topic.Partitions)) {
			s.putOne(s.client, name, number)
		}
		if topic.tiered() {
			s.whole().MakeCold(name)
		} else if topic.compacted() {
			s.compact(name)
		}
	}
	for id, g := range s.Groups {
		if g.Member != nil {
			s.commit(s.client, id, slices.Min(slices.Collect(maps.Keys(g.Member.Assigned))))
		}
	}

	s.stop()
	s.start("100")
	s.awaitSwept()
	s.check()
}

func (s *site) remove(pattern string) {
	s.t.Helper()
	for _, path := range s.files(pattern) {
		harness.Check(s.t, os.RemoveAll(path))
	}
}

// awaitSwept waits until nothing is left of the deleted topics or of the manifests
// and descriptions that have been replaced.
func (s *site) awaitSwept() {
	s.t.Helper()
	harness.Eventually(s.t, "the bucket is swept", func() error {
		for _, dir := range s.files(s.bucket() + "topics/*/*") {
			if manifests, _ := filepath.Glob(dir + "/manifest.*"); len(manifests) > 1 {
				return fmt.Errorf("it has %q", manifests)
			}
		}
		return s.forgotDeletedTopics()
	})
}

func (s *site) forgotDeletedTopics() error {
	s.t.Helper()
	for _, name := range s.DeletedTopics {
		for _, pattern := range []string{"broker-*/" + name + "-*", s.bucket() + "topics/" + name + "-*/*/*"} {
			if left, _ := filepath.Glob(filepath.Join(s.root, pattern)); len(left) > 0 {
				return fmt.Errorf("%q are left", left)
			}
		}
	}
	descriptions := s.files(s.bucket() + "cluster/*.json")
	var description struct{ Tombstones []struct{ Name string } }
	data, err := os.ReadFile(descriptions[0])
	if err = errors.Join(err, json.Unmarshal(data, &description)); err == nil && len(descriptions)+len(description.Tombstones) > 1 {
		return fmt.Errorf("the descriptions are %q, the first with the tombstones %v", descriptions, description.Tombstones)
	}
	return err
}
