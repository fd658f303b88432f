package api

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"
	"unicode/utf8"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/firn/firn/broker/internal/server"
)

// The answers themselves are tested from outside, beside Kafka's, in integration.
// These are the cases that no client can bring about at will.

func TestEveryListedRequestHasARoute(t *testing.T) {
	var listed []kmsg.Key
	for _, api := range Table().Versions() {
		if key := kmsg.Key(api.ApiKey); key != kmsg.SASLHandshake && key != kmsg.SASLAuthenticate { // the server's
			listed = append(listed, key)
		}
	}
	slices.Sort(listed)
	if routed := slices.Sorted(maps.Keys(routes)); !slices.Equal(routed, listed) {
		t.Errorf("routes %v, listed %v", routed, listed)
	}
}

func TestAnAnswerThatLostItsMemoryIsNeverSent(t *testing.T) {
	errEvicted := errors.New("evicted")
	route := plain(func(c *call, _ context.Context, _ *kmsg.MetadataRequest, _ *kmsg.MetadataResponse) { c.hold(1) })
	_, err := route(new(Handler), t.Context(), server.Request{Body: new(kmsg.MetadataRequest), Hold: func(int) error { return errEvicted }})
	if !errors.Is(err, errEvicted) {
		t.Errorf("got %v, so the client would take half an answer for the whole", err)
	}
}

func TestMessagesAreShortAndValidText(t *testing.T) {
	for _, text := range []string{"x" + strings.Repeat("é", 20_000), "a\xffb"} {
		if got := *message(errors.New(text)); len(got) > maxMessage+len("...") || !utf8.ValidString(got) || got[0] != text[0] {
			t.Errorf("%.20q became %d bytes: %.20q", text, len(got), got)
		}
	}
}

func TestFailedSearchGetsAnErrorThatItsClientRetries(t *testing.T) {
	for _, c := range []struct {
		err     error
		version int16
		want    *kerr.Error
	}{
		{errors.New("connection refused"), 10, kerr.KafkaStorageError},
		{fmt.Errorf("get an index: %w", context.DeadlineExceeded), 10, kerr.KafkaStorageError},
		{kerr.OffsetOutOfRange, 10, kerr.KafkaStorageError},
		{kerr.OffsetNotAvailable, 5, kerr.OffsetNotAvailable},
		{kerr.OffsetNotAvailable, 4, kerr.LeaderNotAvailable},
	} {
		if got := searchError(c.err, c.version); got != c.want || !got.Retriable {
			t.Errorf("%v in version %d: got %v, want %v", c.err, c.version, got, c.want)
		}
	}
}

func TestFailedAppendGetsAnErrorThatItsClientRetries(t *testing.T) {
	for _, c := range []struct {
		err     error
		version int16
		want    *kerr.Error
	}{
		{errors.New("no space left on device"), 4, kerr.KafkaStorageError},
		{errors.New("no space left on device"), 3, kerr.NotLeaderForPartition},
		{context.DeadlineExceeded, 9, kerr.RequestTimedOut},
	} {
		a := newProduced(&kmsg.ProduceRequest{Version: c.version, Topics: []kmsg.ProduceRequestTopic{
			{Partitions: make([]kmsg.ProduceRequestTopicPartition, 1)},
		}})
		a.handler = new(Handler)
		out := &a.resp.Topics[0].Partitions[0]
		if a.fail(out, c.err); out.ErrorCode != c.want.Code || out.BaseOffset != -1 || !a.Failed() {
			t.Errorf("%v in version %d: got %+v, want %v", c.err, c.version, out, c.want)
		}
	}
}

func TestAnUntimedRequestGoesOnWhileItMakesProgress(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, progress, cancel := untilStalled(t.Context())
		defer cancel()
		began := time.Now()
		for range 4 {
			time.Sleep(untimed / 2)
			progress()
		}
		if <-ctx.Done(); time.Since(began) != 3*untimed {
			t.Errorf("it ended after %v", time.Since(began))
		}
	})
}
