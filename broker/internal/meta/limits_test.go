package meta_test

import (
	"errors"
	"math"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/firn/firn/broker/internal/meta"
	"github.com/firn/firn/broker/internal/meta/metatest"
)

func TestNewNames(t *testing.T) {
	s := metatest.New()
	s.Start(1, false)
	s.Create("a.b", []int32{1})
	for name, want := range map[string]error{
		"Orders-2_x.y":           nil,
		"a-b":                    nil,
		"A.b":                    nil,
		"...":                    nil,
		strings.Repeat("x", 249): nil,
		strings.Repeat("x", 250): kerr.InvalidTopicException,
		"":                       kerr.InvalidTopicException,
		".":                      kerr.InvalidTopicException,
		"..":                     kerr.InvalidTopicException,
		"a/b":                    kerr.InvalidTopicException,
		"a b":                    kerr.InvalidTopicException,
		"schön":                  kerr.InvalidTopicException,
		"\xff":                   kerr.InvalidTopicException,
		"a_b":                    kerr.InvalidTopicException,
		"a.b":                    kerr.TopicAlreadyExists,
	} {
		if err := s.Image.CheckNewName(name); !errors.Is(err, want) {
			t.Errorf("%q: got %v, want %v", name, err, want)
		}
	}
}

func TestPartitionCounts(t *testing.T) {
	for _, tc := range []struct {
		have, want int
		err        error
	}{
		{0, 1, nil},
		{0, 10_000, nil},
		{90_000, 100_000, nil},
		{0, 0, kerr.InvalidPartitions},
		{0, -2, kerr.InvalidPartitions},
		{3, 3, kerr.InvalidPartitions},
		{3, 2, kerr.InvalidPartitions},
		{100_000, 100_001, kerr.InvalidPartitions},
		{0, 10_001, kerr.PolicyViolation},
		{0, math.MaxInt32, kerr.PolicyViolation},
	} {
		if err := meta.CheckGrowth(tc.have, tc.want); !errors.Is(err, tc.err) {
			t.Errorf("from %d to %d: got %v, want %v", tc.have, tc.want, err, tc.err)
		}
	}
}

func TestChangeTooLargeForEtcdIsRefused(t *testing.T) {
	s := metatest.New()
	s.Start(1, false)
	_, err := s.Create("a", []int32{1}).Configure(map[string]string{"key": strings.Repeat("x", 2<<20)})
	if !errors.Is(err, kerr.PolicyViolation) {
		t.Fatalf("got %v", err)
	}
}
