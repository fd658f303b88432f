package config

import (
	"fmt"
	"math"
	"strconv"
	"time"
)

// A value is the text of a setting after its kind has normalized it, so the
// conversions below cannot fail.
type value string

func (v value) bool() bool { return v == "true" }

func (v value) list() []string { return split(string(v)) }

func (v value) int() int { return int(v.int64()) }

func (v value) int64() int64 {
	n, err := strconv.ParseInt(string(v), 10, 64)
	if err != nil {
		panic(fmt.Sprintf("config: %q was taken for a number", v))
	}
	return n
}

func (v value) float() float64 {
	f, err := strconv.ParseFloat(string(v), 64)
	if err != nil {
		panic(fmt.Sprintf("config: %q was taken for a number", v))
	}
	return f
}

func (v value) duration() time.Duration { return duration(v.int64()) }

// duration converts milliseconds, saturating at about 292 years: Kafka's
// settings spell "never" as a number that no Duration can hold.
func duration(ms int64) time.Duration {
	if ms > math.MaxInt64/int64(time.Millisecond) {
		return math.MaxInt64
	}
	return time.Duration(ms) * time.Millisecond
}

// inMillis converts a synonym to the unit of the setting that it stands in for.
// Minutes and hours have 32 bits, so the product fits; -1 means the same in
// every unit.
func (s Synonym) inMillis() value {
	v, unit := value(*s.Value), brokerSettings[s.Name].millis
	if unit == 0 || v.int64() < 0 {
		return v
	}
	return value(strconv.FormatInt(v.int64()*unit, 10))
}
