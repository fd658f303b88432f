package history_test

import (
	"errors"
	"slices"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/firn/firn/integration/internal/history"
)

// story is a log whose broker is the test.
type story struct {
	*history.Log
	stored []*kgo.Record // by offset
}

// put acknowledges a record at the next offset. An empty value makes a tombstone.
func (s *story) put(key, value string, w history.Write) *kgo.Record {
	r := &kgo.Record{Key: []byte(key), Offset: int64(len(s.stored))}
	if value != "" {
		r.Value = []byte(value)
	}
	s.stored = append(s.stored, s.Send(r, w))
	s.Ack(r)
	return r
}

func (s *story) read(p history.Pass, offsets ...int) *history.Pass {
	pass := s.Begin(p)
	for _, offset := range offsets {
		pass.See(s.stored[offset])
	}
	return pass
}

// resume has a member of a group read one record, and commit it or not.
func (s *story) resume(offset int, acked bool) {
	pass, commit := s.read(history.Pass{Group: "g", From: history.Unknown}, offset), history.Commit{Offset: int64(offset) + 1}
	if pass.Began = time.Unix(int64(len(s.Passes)), 0); acked {
		commit.Acked = pass.Began.Add(time.Millisecond)
	}
	pass.Commits = append(pass.Commits, commit)
}

func at(offset int64, r kgo.Record) *kgo.Record {
	r.Offset = offset
	return &r
}

func TestACheckFindsJustWhatIsWrong(t *testing.T) {
	var (
		plain    history.Write
		live     = history.Pass{Isolated: true}
		final    = history.Pass{Isolated: true, Final: true}
		in       = func(o history.Outcome) history.Write { return history.Write{Txn: &history.Txn{Outcome: o}} }
		findings = []error{
			history.ErrLost, history.ErrRepeated, history.ErrReordered, history.ErrChanged, history.ErrAborted, history.ErrTorn, history.ErrBackwards,
		}
	)
	// Each story begins with a=1, b=1 and a=2, at offsets 0 to 2.
	for name, c := range map[string]struct {
		want error
		tell func(*story)
	}{
		"all is read":                    {nil, func(s *story) { s.read(final, 0, 1, 2) }},
		"a reader is behind":             {nil, func(s *story) { s.read(live, 0) }},
		"a record is skipped":            {history.ErrLost, func(s *story) { s.read(live, 0, 2) }},
		"an answer skips to its end":     {history.ErrLost, func(s *story) { s.read(live, 0).To = 2 }},
		"the tail is gone":               {history.ErrLost, func(s *story) { s.read(final, 0, 1) }},
		"a reader is sent back":          {history.ErrBackwards, func(s *story) { s.read(live, 0, 1, 1) }},
		"a retry is appended":            {history.ErrRepeated, func(s *story) { s.read(live, 0, 1, 2).See(at(3, *s.stored[2])) }},
		"an offset is given twice":       {history.ErrChanged, func(s *story) { s.Ack(at(2, *s.Send(&kgo.Record{}, plain))) }},
		"a record without an answer":     {nil, func(s *story) { s.Send(&kgo.Record{}, plain); s.read(final, 0, 1, 2) }},
		"a value is altered":             {history.ErrChanged, func(s *story) { s.stored[1].Value = []byte("9"); s.read(live, 0, 1) }},
		"a record was never sent":        {history.ErrChanged, func(s *story) { s.read(live).See(&kgo.Record{}) }},
		"an aborted record is skipped":   {nil, func(s *story) { s.put("c", "1", in(history.Uncommitted)); s.read(final, 0, 1, 2) }},
		"an aborted record is asked for": {nil, func(s *story) { s.put("c", "1", in(history.Uncommitted)); s.read(history.Pass{}, 0, 1, 2, 3) }},
		"an aborted record shows":        {history.ErrAborted, func(s *story) { s.put("c", "1", in(history.Uncommitted)); s.read(live, 0, 1, 2, 3) }},
		"a committed record is skipped":  {history.ErrTorn, func(s *story) { s.put("c", "1", in(history.Committed)); s.read(final, 0, 1, 2) }},
		"a doubt ends in an abort":       {nil, func(s *story) { s.put("c", "1", in(history.InDoubt)); s.read(final, 0, 1, 2) }},
		"a doubt ends in both": {history.ErrTorn, func(s *story) {
			w := in(history.InDoubt)
			s.put("c", "1", w)
			s.put("d", "1", w)
			s.read(final, 0, 1, 2, 3)
		}},
		"a record was seen and is gone": {history.ErrLost, func(s *story) {
			s.read(live, 0, 1, 2).See(at(3, *s.Send(&kgo.Record{}, plain)))
			s.read(final, 0, 1, 2)
		}},
		"two records change places": {history.ErrReordered, func(s *story) {
			s.Ack(at(4, *s.Send(&kgo.Record{}, plain)))
			s.Ack(at(3, *s.Send(&kgo.Record{}, plain)))
		}},
		"an old value is compacted":   {nil, func(s *story) { s.Compacted = true; s.read(final, 1, 2) }},
		"a latest value is compacted": {history.ErrLost, func(s *story) { s.Compacted = true; s.read(final, 2) }},
		"a deleted key is gone":       {nil, func(s *story) { s.Compacted = true; s.put("b", "", plain); s.read(final, 2) }},
		"a deleted key is back":       {history.ErrLost, func(s *story) { s.Compacted = true; s.put("b", "", plain); s.read(final, 1, 2) }},
		"an aborted value replaces one": {history.ErrLost, func(s *story) {
			s.Compacted = true
			s.put("b", "2", in(history.Uncommitted))
			s.read(final, 2)
		}},
		"each is copied once":          {nil, func(s *story) { s.Copy, s.Writes[1].Source, s.Writes[2].Source = true, 1, 2 }},
		"one is copied twice":          {history.ErrRepeated, func(s *story) { s.Copy, s.Writes[1].Source, s.Writes[2].Source = true, 1, 1 }},
		"one is not copied":            {history.ErrLost, func(s *story) { s.Copy, s.Writes[1].Source, s.Writes[2].Source = true, 1, 3 }},
		"a group resumes":              {nil, func(s *story) { s.resume(0, true); s.resume(1, false); s.resume(1, true) }},
		"a dropped member reads again": {nil, func(s *story) { s.resume(0, true); s.resume(0, false) }},
		"a group forgets a commit":     {history.ErrBackwards, func(s *story) { s.resume(0, true); s.resume(0, true) }},
		"a commit lands late":          {nil, func(s *story) { s.resume(0, false); s.resume(1, true); s.resume(1, true) }},
		"a group skips":                {history.ErrLost, func(s *story) { s.resume(0, true); s.resume(2, true) }},
		"a deposed leader is behind":   {nil, func(s *story) { s.Mark(history.End, 2, 3); s.Mark(history.End, 1, 2) }},
		"a new leader is behind":       {history.ErrBackwards, func(s *story) { s.Mark(history.End, 2, 2); s.Mark(history.End, 1, 3) }},
		"retention takes its share":    {nil, func(s *story) { s.Keep = 2; s.Mark(history.Start, 1, 1) }},
		"retention takes more":         {history.ErrLost, func(s *story) { s.Keep = 2; s.Mark(history.Start, 1, 2) }},
		"the log start moves unasked":  {history.ErrLost, func(s *story) { s.Mark(history.Start, 1, 1) }},
	} {
		s := &story{Log: &history.Log{Name: name}}
		s.put("a", "1", plain)
		s.put("b", "1", plain)
		s.put("a", "2", plain)
		c.tell(s)
		err := history.Check([]*history.Log{s.Log})
		if slices.ContainsFunc(findings, func(kind error) bool { return errors.Is(err, kind) != errors.Is(c.want, kind) }) {
			t.Errorf("%s: found %v, want %v", name, err, c.want)
		}
	}
}
