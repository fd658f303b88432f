package cli

import (
	"errors"
	"fmt"
	"math/big"
	"regexp"
	"slices"
	"strings"
)

// unlimited is Kafka's value for an age or a size without a limit.
const unlimited = -1

// Durations are counted in milliseconds, as in Kafka's settings, whose range is
// beyond that of time.Duration.
const (
	second = 1000
	minute = 60 * second
	hour   = 60 * minute
	day    = 24 * hour
)

type unit struct {
	value int64
	name  string   // as printed
	also  []string // other spellings, in lower case
}

var durationUnits = []unit{
	{day, "day", []string{"d", "days"}},
	{hour, "hour", []string{"h", "hr", "hrs", "hours"}},
	{minute, "minute", []string{"m", "min", "mins", "minutes"}},
	{second, "second", []string{"s", "sec", "secs", "seconds"}},
	{1, "millisecond", []string{"ms", "milliseconds"}},
	// These follow the smallest unit, so they are read but never printed.
	{7 * day, "week", []string{"w", "wk", "wks", "weeks"}},
	{365 * day, "year", []string{"y", "yr", "yrs", "years"}},
}

// A lone letter is binary, as in the JVM's options and in du.
var sizeUnits = []unit{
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

// measure is a kind of quantity that people write as numbers with units.
type measure struct {
	noun     string
	units    []unit
	examples string
	compound bool // several terms add up, as in 1h30m
}

var (
	durations = measure{"duration", durationUnits, "30d, 1h30m or 45s", true}
	sizes     = measure{"size", sizeUnits, "128MiB, 1.5GB or 4096B", false}
)

// parse returns text in milliseconds or bytes, rounded up, or unlimited.
func (m measure) parse(text string) (int64, error) {
	text = strings.Join(strings.Fields(text), " ")
	switch {
	case slices.Contains([]string{"forever", "unlimited", "infinite"}, strings.ToLower(text)):
		return unlimited, nil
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
			return 0, fmt.Errorf("not a %s; write one like %s", m.noun, m.examples)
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
func (m measure) unitValue(number, name string, alone bool) (int64, error) {
	lower := strings.ToLower(name)
	switch {
	case name == "":
		return 0, fmt.Errorf("%s needs a unit, as in %s", number, m.examples)
	case m.compound && name == "M" && alone:
		return 0, fmt.Errorf("%[1]sM could be minutes or months; write %[1]smin, or days as in 30d", number)
	case m.compound && strings.HasPrefix(lower, "mo"):
		return 0, errors.New("months differ in length; write days, as in 30d")
	}
	for _, u := range m.units {
		if strings.EqualFold(u.name, name) || slices.Contains(u.also, lower) {
			return u.value, nil
		}
	}
	return 0, fmt.Errorf("unknown unit %q; write a %s like %s", name, m.noun, m.examples)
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

// formatDuration spells out ms exactly: "1 hour 30 minutes".
func formatDuration(ms int64) string {
	if ms == 0 {
		return "0 seconds"
	}
	var terms []string
	for _, u := range durationUnits {
		if ms >= u.value {
			terms = append(terms, count(ms/u.value, u.name))
			ms %= u.value
		}
	}
	return strings.Join(terms, " ")
}

// formatSize writes n exactly, in the largest unit that takes at most two
// decimals, so that a size comes back much as it was typed.
func formatSize(n int64) string {
	for _, u := range sizeUnits {
		if u.value > 1 && n >= u.value && n%u.value*100%u.value == 0 {
			digits := fmt.Sprintf("%d.%02d", n/u.value, n%u.value*100/u.value)
			return strings.TrimSuffix(strings.TrimRight(digits, "0"), ".") + " " + u.name
		}
	}
	return count(n, "byte")
}
