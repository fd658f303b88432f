// Package console tests the web console and its API on running brokers, with
// headless Chromium. See docs/console.md.
package console

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/firn/firn/integration/internal/harness"
)

func TestMain(m *testing.M) { harness.Main(m) }

// list is a page of a list in the API.
type list[T any] struct {
	Items              []T
	Page, Pages, Total int
}

// awaitAPI returns the first answer that is as wanted. One may be a moment old.
func awaitAPI[V any](t *testing.T, b *harness.Broker, path string, wanted func(V) bool) (view V) {
	t.Helper()
	harness.Eventually(t, path+" is as wanted", func() error {
		var got V
		code, body := b.Get("/api/v1" + path)
		if err := json.Unmarshal([]byte(body), &got); err != nil || code != http.StatusOK || !wanted(got) {
			return errors.Join(err, fmt.Errorf("it answers %d: %.4000s", code, body))
		}
		view = got
		return nil
	})
	return view
}

// awaitPage reloads a page until a pattern is found in the text of some elements.
func awaitPage(t *testing.T, browser *harness.Browser, b *harness.Broker, path, selector, pattern string) {
	t.Helper()
	harness.Eventually(t, path+" shows "+pattern, func() error {
		if code, body := b.Get(path); code != http.StatusOK {
			return fmt.Errorf("it answers %d: %s", code, body)
		}
		browser.Open(b, path)
		if text := browser.Text(selector); !regexp.MustCompile(pattern).MatchString(text) {
			return fmt.Errorf("%s shows:\n%s", selector, text)
		}
		return nil
	})
}

// commit sets a group's offsets in a topic's first partitions.
func commit(t *testing.T, admin *kadm.Client, group, topic string, offsets ...int64) {
	t.Helper()
	var wanted kadm.Offsets
	for partition, offset := range offsets {
		wanted.AddOffset(topic, int32(partition), offset, -1)
	}
	harness.Eventually(t, "the offsets are committed", func() error { return admin.CommitAllOffsets(harness.Context(t), group, wanted) })
}

// join makes a member that commits nothing, and stays until the test ends.
func join(e *harness.Endpoint, group, topic string, opts ...kgo.Opt) {
	e.Client(append(opts, kgo.ConsumerGroup(group), kgo.ConsumeTopics(topic), kgo.DisableAutoCommit(), kgo.ConsumeResetOffset(kgo.NewOffset().AtEnd()))...)
}

// quickGroups spare a test the making of 50 partitions, and the wait for more members.
func quickGroups() harness.Settings {
	return harness.Settings{"offsets.topic.num.partitions": "3", "group.initial.rebalance.delay.ms": "0"}
}
