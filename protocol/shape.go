package protocol

import (
	"fmt"
	"math"

	"github.com/twmb/franz-go/pkg/kbin"
)

// A frame's size says little about what it decodes to: three bytes make a topic of seventy, and
// two more give it a map of tags. So a request is weighed before it is decoded, in entries of
// about a hundred bytes.
const (
	// maxEntries caps the partitions of one request and, apart from them, its topics and
	// other list items together.
	maxEntries = 100_000

	// tagEntries is the weight of a tagged field, before that of its bytes, which may be tags too.
	tagEntries = 4

	// nameBytesPerEntry makes an item weigh more under a long name, since a handler hashes or
	// quotes a topic's name for each of its partitions.
	nameBytesPerEntry = 128
)

var errTooHeavy = oversize{fmt.Errorf("it lists more than %d partitions, or topics and other items", maxEntries)}

// A field is as much of a message's schema as it takes to step over it.
type field struct {
	kind        fieldKind
	first, last int16   // the versions that have it
	size        int     // of a fixedField
	item        []field // of a list or an optionalStruct
	partitions  bool    // each item of this list names one
	plainTags   uint32  // a struct's tags below this number decode in place and weigh nothing
}

type fieldKind int8

const (
	fixedField fieldKind = iota
	stringField
	bytesField
	valueList      // of bare values
	structList     // of structs, which in flexible versions end in tags
	optionalStruct // behind a byte that is -1 if it is absent
)

var (
	text = field{kind: stringField, last: math.MaxInt16}
	blob = field{kind: bytesField, last: math.MaxInt16}
)

func fixed(size int) field { return field{kind: fixedField, last: math.MaxInt16, size: size} }
func values(item field) field {
	return field{kind: valueList, last: math.MaxInt16, item: []field{item}}
}
func structs(item ...field) field { return field{kind: structList, last: math.MaxInt16, item: item} }
func optional(item ...field) field {
	return field{kind: optionalStruct, last: math.MaxInt16, item: item}
}

func (f field) since(version int16) field    { f.first = version; return f }
func (f field) until(version int16) field    { f.last = version; return f }
func (f field) ofPartitions() field          { f.partitions = true; return f }
func (f field) withPlainTags(n uint32) field { f.plainTags = n; return f }

// scale steps over a message and adds up its weight.
type scale struct {
	kbin.Reader
	version  int16
	flexible bool
	// extra is how far this message may exceed maxEntries.
	extra int64
	// Each of the partitions is one of the entries too.
	entries, partitions int64
}

// weigh steps over a whole message, and fails if that is cut short or too heavy.
func (s *scale) weigh(layout []field) error {
	s.fields(layout)
	s.tags(0)
	if s.heavy() {
		return errTooHeavy
	}
	return s.Complete()
}

func (s *scale) fields(layout []field) {
	nameBytes := 0
	for i := range layout {
		switch f := &layout[i]; {
		case s.version < f.first || s.version > f.last:
		case f.kind == fixedField:
			s.Span(f.size)
		case f.kind == stringField && !s.flexible:
			nameBytes = len(s.Span(max(int(s.Int16()), 0)))
		case f.kind == stringField:
			nameBytes = len(s.Span(s.length()))
		case f.kind == bytesField:
			s.Span(s.length())
		case f.kind == optionalStruct:
			if s.Int8() != -1 {
				s.fields(f.item)
				s.tags(0)
			}
		default:
			s.list(f, 1+nameBytes/nameBytesPerEntry)
		}
	}
}

func (s *scale) list(f *field, itemEntries int) {
	for n := s.length(); n > 0; n-- {
		if f.partitions {
			s.partitions++
		}
		if !s.add(itemEntries) {
			return
		}
		s.fields(f.item)
		if f.kind == structList {
			s.tags(f.plainTags)
		}
	}
}

func (s *scale) tags(plain uint32) {
	if !s.flexible {
		return
	}
	for n := s.Uvarint(); n > 0 && s.add(0); n-- {
		number := s.Uvarint()
		if content := s.Span(int(s.Uvarint())); number >= plain {
			s.add(tagEntries + len(content))
		}
	}
}

// add counts entries, and reports whether it is worth going on.
func (s *scale) add(entries int) bool {
	s.entries += int64(entries)
	return !s.heavy() && s.Ok()
}

func (s *scale) heavy() bool { return max(s.partitions, s.entries-s.partitions) > maxEntries+s.extra }

// length reads the length of a list, of bytes or of a compact string; null counts as empty.
func (s *scale) length() int {
	if s.flexible {
		return max(int(s.Uvarint())-1, 0)
	}
	return max(int(s.Int32()), 0)
}
