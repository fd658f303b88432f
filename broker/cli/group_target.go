package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/firn/firn/broker/internal/config/units"
)

// A target is where a reset takes each partition, or where a consumer begins.
type target struct {
	kind   targetKind
	number int64 // an offset, milliseconds since 1970, or a shift
}

type targetKind int

const (
	toStart targetKind = iota
	toEnd
	toOffset
	toTime
	byShift
)

// timeLayouts take a space for the T too. One without a zone is in the local time.
var timeLayouts = []string{time.RFC3339, "2006-01-02T15:04Z07:00", "2006-01-02T15:04:05", "2006-01-02T15:04", time.DateOnly}

var agoMark = regexp.MustCompile(`(?i)^-|ago$`)

var errSignedOffset = errors.New("an offset has no sign")

func parseTarget(text string, now time.Time) (target, error) {
	text = strings.TrimSpace(text)
	switch strings.ToLower(text) {
	case "start", "beginning", "earliest":
		return target{kind: toStart}, nil
	case "end", "latest":
		return target{kind: toEnd}, nil
	}
	if offset, err := strconv.ParseUint(text, 10, 63); err == nil {
		return target{toOffset, int64(offset)}, nil
	}
	if _, err := strconv.ParseInt(text, 10, 64); err == nil {
		return target{}, errSignedOffset
	}
	// A time before 1970 would be taken for one of the special values of ListOffsets.
	for _, layout := range timeLayouts {
		if at, err := time.ParseInLocation(layout, strings.ToUpper(strings.Replace(text, " ", "T", 1)), now.Location()); err == nil {
			return target{toTime, max(0, at.UnixMilli())}, nil
		}
	}
	if ms, err := units.Durations.Parse(agoMark.ReplaceAllString(text, "")); err == nil && ms != unlimited {
		return target{toTime, max(0, now.UnixMilli()-ms)}, nil
	}
	return target{}, errors.New("write start, end, an offset, a time such as 2026-03-01T08:30, or a duration such as -2h or '2h ago'")
}

// lookUp returns a function that gives each partition's first offset at or after
// the target's time, in either tier, or else its end. Other targets ask nothing.
func (t target) lookUp(ctx context.Context, c *client, topic string) func(index int32) (int64, error) {
	if t.kind != toTime {
		return func(int32) (int64, error) { return 0, nil }
	}
	listed, failure := c.admin.ListOffsetsAfterMilli(ctx, t.number, topic)
	return func(index int32) (int64, error) {
		first, ok := listed.Lookup(topic, index)
		if !ok {
			return 0, cmp.Or[error](failure, kerr.LeaderNotAvailable)
		}
		return first.Offset, first.Err
	}
}

// within returns the offset for a partition, given the one that it has committed
// and the first at or after the target's time.
func (t target) within(b bounds, committed, atTime int64) (int64, error) {
	switch t.kind {
	case toStart:
		return b.start, nil
	case toOffset:
		if t.number < b.start || t.number > b.end {
			return 0, fmt.Errorf("it has no offset %d; give --to an offset between %d and %d, or choose another --partition", t.number, b.start, b.end)
		}
		return t.number, nil
	case toTime:
		return atTime, nil
	case byShift:
		// The shift is bounded first, so that the sum cannot overflow.
		return committed + min(max(t.number, b.start-committed), b.end-committed), nil
	default:
		return b.end, nil
	}
}

func (t target) String() string {
	switch t.kind {
	case toStart:
		return "to the start"
	case toOffset:
		return "to offset " + decimal(t.number)
	case toTime:
		return "to " + time.UnixMilli(t.number).Format(time.RFC3339)
	case byShift:
		return fmt.Sprintf("by %+d", t.number)
	default:
		return "to the end"
	}
}
