package cli

import (
	"cmp"
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/firn/firn/broker/internal/forecast"
)

var originWords = map[forecast.Origin]string{
	forecast.FromTopic:   "topic",
	forecast.FromBroker:  "broker, live",
	forecast.FromCluster: "cluster, live",
	forecast.FromStart:   "broker",
	forecast.FromDefault: "default",
}

// originsTable shows each setting as it takes effect, and why that is not what it says.
func originsTable(all []forecast.Setting) table {
	rows := table{{"SETTING", "IN EFFECT", "SET BY", "NOTE"}}
	for _, s := range all {
		origin := cmp.Or(originWords[s.Source], string(s.Source))
		if s.From != "" {
			origin += " (" + s.From + ")"
		}
		value, effective := settingInWords(s.Name, s.Value), settingInWords(s.Name, s.Effective)
		total, local := strings.CutPrefix(s.Name, "local.")
		var notes []string
		switch {
		case s.Effective == "" && local:
			effective, notes = "-", []string{"applies only while segments are uploaded"}
		case s.Effective == "":
			effective, notes = "-", []string{value + " would apply if " + keyCleanup + " had delete"}
		case local && s.Value == followsTotal:
			notes = []string{"follows " + total}
		case local && effective != value:
			notes = []string{value + ", capped by " + total}
		}
		if s.Was != nil {
			notes = append(notes, "was "+settingInWords(s.Name, *s.Was))
		}
		rows.add(s.Name, effective, origin, cmp.Or(strings.Join(notes, "; "), "-"))
	}
	return rows
}

// followsTotal, as a local limit, stands for the total one.
const followsTotal = "-2"

func settingInWords(name, value string) string {
	n, err := strconv.ParseInt(value, 10, 64)
	isAge := strings.HasSuffix(name, ".ms")
	switch {
	case err != nil || !isAge && !strings.HasSuffix(name, ".bytes"):
		return value
	case strings.HasPrefix(name, "local.") && value == followsTotal:
		return "the total"
	case n < 0 || n == math.MaxInt64 || isAge && n >= time.Duration(math.MaxInt64).Milliseconds():
		return "no limit"
	case isAge:
		return formatDuration(n)
	}
	return formatSize(n)
}
