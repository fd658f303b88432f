package config

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"github.com/firn/firn/broker/internal/config/units"
)

// meant returns the number that text stands for in the setting's own unit, if
// text is a size or a duration with a unit and the setting takes that number.
func (s *setting) meant(text string) (string, bool) {
	// Kafka's names hold their unit, though not always as the last word.
	words := strings.Split(cmp.Or(s.broker, s.topic), ".")
	measure, unit := units.Durations, s.millis
	switch {
	case slices.Contains(words, "bytes"), slices.Contains(words, "rate"):
		measure = units.Sizes
	case slices.Contains(words, "seconds"):
		unit = 1000
	case s.millis == 0 && !slices.Contains(words, "ms"):
		return "", false
	}
	n, err := measure.Parse(text)
	if err != nil {
		return "", false
	}
	if n != units.Unlimited && unit != 0 {
		if n%unit != 0 {
			return "", false
		}
		n /= unit
	}
	number, err := s.kind.parse(strconv.FormatInt(n, 10))
	return number, err == nil
}

// remedy says what to write in place of a broker setting's refused text.
func (s *setting) remedy(text string) string {
	if number, ok := s.meant(text); ok {
		return "write " + s.broker + "=" + number
	}
	// What is no whole number of hours or minutes is one of milliseconds.
	if finer := s.standsInFor(); finer != nil && s.millis != 0 {
		if number, ok := finer.meant(text); ok {
			return "remove it and write " + finer.broker + "=" + number
		}
	}
	return "write, for example, " + example(s)
}
