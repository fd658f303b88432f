// Package units reads durations and sizes as people write them.
package units

import (
	"errors"
	"fmt"
	"math/big"
	"regexp"
	"slices"
	"strings"
)

// Unlimited is Kafka's value for an age or a size without a limit.
const Unlimited = -1

// Durations are counted in milliseconds, as in Kafka's settings, whose range is
// beyond that of time.Duration.
const (
	Second = 1000
	Minute = 60 * Second
	Hour   = 60 * Minute
	Day    = 24 * Hour
)

// Unit is a named number of milliseconds or bytes.
type Unit struct {
	Value int64
	Name  string   // as printed
	also  []string // other spellings, in lower case
}

var durationUnits = []Unit{
	{Day, "day", []string{"d", "days"}},
	{Hour, "hour", []string{"h", "hr", "hrs", "hours"}},
	{Minute, "minute", []string{"m", "min", "mins", "minutes"}},
	{Second, "second", []string{"s", "sec", "secs", "seconds"}},
	{1, "millisecond", []string{"ms", "milliseconds"}},
	// These follow the smallest unit, so they are read but never printed.
	{7 * Day, "week", []string{"w", "wk", "wks", "weeks"}},
	{365 * Day, "year", []string{"y", "yr", "yrs", "years"}},
}

// A lone letter is binary, as in the JVM's options and in du.
var sizeUnits = []Unit{
	{1 << 50, "PiB", []string{"p", "pi"}}, {1e15, "PB", nil},
	{1 << 40, "TiB", []string{"t", "ti"}}, {1e12, "TB", nil},
	{1 << 30, "GiB", []string{"g", "gi"}}, {1e9, "GB", nil},
	{1 << 20, "MiB", []string{"m", "mi"}}, {1e6, "MB", nil},
	{1 << 10, "KiB", []string{"k", "ki"}}, {1e3, "KB", nil},
	{1, "B", []string{"byte", "bytes"}},
}

var (
	// term matches a number, its unit, and what may join them to the next term.
	term       = regexp.MustCompile(`^(\d+(?:\.\d+)?|\.\d+) ?([A-Za-z]*),? ?(?:(?i:and) )?`)
	digitComma = regexp.MustCompile(`\d,\d`)
)

// Measure is a kind of quantity that people write as numbers with units.
type Measure struct {
	noun     string
	Units    []Unit
	Examples string
	compound bool // several terms add up, as in 1h30m
}

// The two measures.
var (
	Durations = Measure{"duration", durationUnits, "30d, 1h30m or 45s", true}
	Sizes     = Measure{"size", sizeUnits, "128MiB, 1.5GB or 4096B", false}
)

// Parse returns text in milliseconds or bytes, rounded up, or Unlimited.
func (m Measure) Parse(text string) (int64, error) {
	text = strings.Join(strings.Fields(text), " ")
	switch {
	case slices.Contains([]string{"forever", "unlimited", "infinite"}, strings.ToLower(text)):
		return Unlimited, nil
	case text == "0":
		return 0, nil
	case strings.HasPrefix(text, "-"):
		return 0, fmt.Errorf("a %s cannot be negative; for no limit, write forever", m.noun)
	case digitComma.MatchString(text):
		return 0, errors.New("a comma could mark decimals or thousands; write 1.5 or 1500")
	}

	total := new(big.Rat)
	for rest := text; ; {
		match := term.FindStringSubmatch(rest)
		if match == nil || rest != text && !m.compound {
			return 0, fmt.Errorf("not a %s; write one like %s", m.noun, m.Examples)
		}
		value, err := m.unitValue(match[1], match[2], match[0] == text)
		if err != nil {
			return 0, err
		}
		amount, _ := new(big.Rat).SetString(match[1]) // term admits only decimals
		total.Add(total, amount.Mul(amount, big.NewRat(value, 1)))
		if rest = rest[len(match[0]):]; rest == "" {
			return roundUp(total)
		}
	}
}

// unitValue looks up the unit written after number. A term that stands alone
// has no neighbour to say what an unclear unit means.
func (m Measure) unitValue(number, name string, alone bool) (int64, error) {
	lower := strings.ToLower(name)
	switch {
	case name == "":
		return 0, fmt.Errorf("%s needs a unit, as in %s", number, m.Examples)
	case m.compound && name == "M" && alone:
		return 0, fmt.Errorf("%[1]sM could be minutes or months; write %[1]smin, or days as in 30d", number)
	case m.compound && strings.HasPrefix(lower, "mo"):
		return 0, errors.New("months differ in length; write days, as in 30d")
	}
	for _, u := range m.Units {
		if strings.EqualFold(u.Name, name) || slices.Contains(u.also, lower) {
			return u.Value, nil
		}
	}
	return 0, fmt.Errorf("unknown unit %q; write a %s like %s", name, m.noun, m.Examples)
}

func roundUp(r *big.Rat) (int64, error) {
	n := new(big.Int).Quo(r.Num(), r.Denom())
	if !r.IsInt() {
		n.Add(n, big.NewInt(1))
	}
	if !n.IsInt64() {
		return 0, errors.New("too large; for no limit, write forever")
	}
	return n.Int64(), nil
}
