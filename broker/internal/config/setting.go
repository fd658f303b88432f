package config

import (
	"errors"
	"fmt"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// A setting is one row of the table. A row with both names is a topic setting
// together with the broker setting that is its default.
type setting struct {
	broker string
	topic  string
	kind   kind
	// def is the default. A broker setting whose default is empty has no
	// value until it is set, unless it is blank: Kafka describes that one as "".
	def   string
	blank bool
	// sample is a value to propose in place of a refused one, if the default is not.
	sample string
	// synonyms name the broker settings that stand in for this one when it is
	// not set, in order of precedence.
	synonyms []string
	// millis is the length of the setting's unit, if that is longer than a
	// millisecond.
	millis int64
	secret bool
	reach  reach
	// protects marks a setting that leaves the broker more open than was meant if it
	// is overlooked, so that a slip in its key stops the start.
	protects bool
	// builtIn, for a setting that names a plugin, holds those whose work Firn does itself.
	builtIn []string
	// live marks a broker setting that can change while the broker runs. The
	// default of a topic setting needs no mark.
	live bool
	// inert, if set, is why the setting is stored and described but changes
	// nothing.
	inert string
	doc   string
}

// standsInFor returns the broker setting that s is a synonym of, or nil.
func (s *setting) standsInFor() *setting {
	for _, other := range brokerSettings {
		if slices.Contains(other.synonyms, s.broker) {
			return other
		}
	}
	return nil
}

// A kind is a type with a range.
type kind struct {
	typ kmsg.ConfigType
	// expect completes the sentence "It must be ...".
	expect string
	// normalize returns the one spelling of a value that Firn stores. Its
	// error is errRange, or says why Firn refuses a value that Kafka takes.
	normalize func(value string) (string, error)
}

var errRange = errors.New("out of range")

// parse normalizes a value. Its error reads on from a mention of the value.
func (k kind) parse(value string) (string, error) {
	value, err := k.normalize(strings.TrimSpace(value))
	if errors.Is(err, errRange) {
		return "", errors.New("it must be " + k.expect)
	}
	return value, err
}

var text = kind{kmsg.ConfigTypeString, "text", func(v string) (string, error) { return v, nil }}

var password = text.as(kmsg.ConfigTypePassword)

var class = text.as(kmsg.ConfigTypeClass)

var boolean = oneOf("true", "false").as(kmsg.ConfigTypeBoolean)

var list = kind{kmsg.ConfigTypeList, "a list, with commas", func(v string) (string, error) {
	return strings.Join(split(v), ","), nil
}}

var ratio = kind{kmsg.ConfigTypeDouble, "a number from 0 to 1", func(v string) (string, error) {
	if f, err := strconv.ParseFloat(v, 64); err == nil && f >= 0 && f <= 1 {
		return strconv.FormatFloat(f, 'g', -1, 64), nil
	}
	return "", errRange
}}

// rate spells an exponent as Java does.
var rate = kind{kmsg.ConfigTypeDouble, "a number, 1 or more", func(v string) (string, error) {
	f, err := strconv.ParseFloat(v, 64)
	if err != nil || !(f >= 1 && f <= math.MaxFloat64) {
		return "", errRange
	}
	return strings.Replace(strconv.FormatFloat(f, 'G', -1, 64), "E+", "E", 1), nil
}}

var cleanupPolicy = kind{kmsg.ConfigTypeList, "delete, compact, both or empty", func(v string) (string, error) {
	var policies []string
	for _, policy := range split(strings.ToLower(v)) {
		if policy != "delete" && policy != "compact" {
			return "", errRange
		}
		if !slices.Contains(policies, policy) {
			policies = append(policies, policy)
		}
	}
	return strings.Join(policies, ","), nil
}}

var replicaPairs = regexp.MustCompile(`^(\*|\d+:\d+(,\d+:\d+)*)?$`)

var replicaList = kind{kmsg.ConfigTypeList, "* or a list of partition:broker", func(v string) (string, error) {
	if v = strings.Join(split(v), ","); replicaPairs.MatchString(v) {
		return v, nil
	}
	return "", errRange
}}

func shortFrom(least int64) kind { return between(least, math.MaxInt16).as(kmsg.ConfigTypeShort) }

func intFrom(least int64) kind { return between(least, math.MaxInt32) }

func longFrom(least int64) kind {
	k := between(least, math.MaxInt64).as(kmsg.ConfigTypeLong)
	k.expect = "a whole number"
	if least > math.MinInt64 {
		k.expect += fmt.Sprintf(", %d or more", least)
	}
	return k
}

func between(least, most int64) kind {
	expect := fmt.Sprintf("a whole number from %d to %d", least, most)
	return kind{kmsg.ConfigTypeInt, expect, func(v string) (string, error) {
		n, err := strconv.ParseInt(v, 10, 64)
		if err != nil || n < least || n > most {
			return "", errRange
		}
		return strconv.FormatInt(n, 10), nil
	}}
}

// oneOf takes its choices in any letter case.
func oneOf(choices ...string) kind {
	last := len(choices) - 1
	expect := strings.Join(choices[:last], ", ") + " or " + choices[last]
	return kind{kmsg.ConfigTypeString, expect, func(v string) (string, error) {
		for _, choice := range choices {
			if strings.EqualFold(v, choice) {
				return choice, nil
			}
		}
		return "", errRange
	}}
}

// someOf is a list of one or more of its choices.
func someOf(choices ...string) kind {
	one := oneOf(choices...)
	return kind{kmsg.ConfigTypeList, "a list of " + one.expect, func(v string) (_ string, err error) {
		items := split(v)
		for i, item := range items {
			if items[i], err = one.normalize(item); err != nil {
				return "", err
			}
		}
		if len(items) == 0 {
			return "", errRange
		}
		return strings.Join(items, ","), nil
	}}
}

func (k kind) as(typ kmsg.ConfigType) kind {
	k.typ = typ
	return k
}

func (k kind) orMinusOne() kind {
	return kind{k.typ, "-1 or " + k.expect, func(v string) (string, error) {
		if v == "-1" {
			return v, nil
		}
		return k.normalize(v)
	}}
}

// only narrows a kind to the values that ask for what Firn does anyway, so
// that a tool which copies a topic with all of Kafka's defaults still works.
func (k kind) only(reason string, values ...string) kind {
	return kind{k.typ, strings.Join(values, " or "), func(v string) (string, error) {
		v, err := k.normalize(v)
		if err == nil && !slices.Contains(values, v) {
			return "", errors.New(reason)
		}
		return v, err
	}}
}

// split returns the items of a list, trimmed, without the empty ones.
func split(value string) []string {
	var items []string
	for item := range strings.SplitSeq(value, ",") {
		if item = strings.TrimSpace(item); item != "" {
			items = append(items, item)
		}
	}
	return items
}
