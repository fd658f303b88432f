package consumer

import (
	"regexp"
	"regexp/syntax"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/firn/firn/broker/internal/meta"
)

// Matching takes time in proportion to a pattern's size, and other groups wait meanwhile.
const (
	maxPatternSize = 10_000 // in bytes, and again with its counted repeats written out
	maxPatterns    = 100    // different ones in a group
)

// A pattern is a regular expression that a topic's whole name must match.
type pattern struct {
	matches []string // those that one of its members sees; sorted; as stored

	compiled *regexp.Regexp // nil until it is needed
	found    []string       // all that match, seen or not
	checked  int64          // the version of the topics that found is of
}

func checkPattern(text string) error {
	if len(text) <= maxPatternSize {
		parsed, err := syntax.Parse(text, syntax.Perl)
		if err != nil {
			return meta.Refuse(kerr.InvalidRegularExpression, "the subscription is not in RE2's syntax: %v", err)
		}
		if sizeOf(parsed) <= maxPatternSize {
			return nil
		}
	}
	return meta.Refuse(kerr.InvalidRegularExpression,
		"the subscription's regular expression is longer than %d, with its counted repeats written out", maxPatternSize)
}

// sizeOf estimates what re would compile to, without the cost of doing so.
func sizeOf(re *syntax.Regexp) int {
	size := 1 + len(re.Rune)/16 // the ranges of a class
	if re.Op == syntax.OpLiteral {
		size = len(re.Rune)
	}
	for _, sub := range re.Sub {
		size += sizeOf(sub) * max(re.Min, re.Max, 1)
	}
	return size
}

// checkRoomFor refuses a pattern that would be one too many.
func (g *Group) checkRoomFor(text string) error {
	if text != "" && len(g.patterns) >= maxPatterns && g.patterns[text] == nil {
		return meta.Refuse(kerr.InvalidRegularExpression, "the group's members already use %d different regular expressions", maxPatterns)
	}
	return nil
}

// match returns the names that match now. Only those of new topics are tried.
func (p *pattern) match(text string, topics Topics) []string {
	if p.checked == topics.Version() {
		return p.found
	}
	if p.compiled == nil {
		var err error
		if p.compiled, err = regexp.Compile(text); err != nil {
			return nil // Only a record that this code did not write can hold such a one.
		}
		p.compiled.Longest() // so that the whole name is found if it matches
	}
	var names []string
	for t := range topics.All() {
		_, matches := slices.BinarySearch(p.found, t.Name)
		if t.Created > p.checked {
			matches = p.compiled.FindString(t.Name) == t.Name
		}
		if matches {
			names = append(names, t.Name)
		}
	}
	p.found, p.checked = names, topics.Version()
	return names
}
