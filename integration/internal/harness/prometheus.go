package harness

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// heldMinutes is how long an instance's last scrape stays true. It outlasts the
// longest wait of any alert rule.
const heldMinutes = 20

// Scrape is a broker's metrics at one moment. To Prometheus its job is "firn".
type Scrape struct{ Instance, Page string }

// Scrape reads the broker's metrics.
func (b *Broker) Scrape() Scrape {
	b.t.Helper()
	_, page := b.Get("/metrics")
	return Scrape{Instance: b.HTTPAddr, Page: page}
}

// Alert is one that fires. Its labels include alertname.
type Alert struct{ Labels, Annotations map[string]string }

// AlertRules returns the path of deploy/'s rules, and the names of their alerts.
func AlertRules(t T) (path string, names []string) {
	t.Helper()
	root, err := moduleRoot()
	must(t, "find the module", err)
	path = filepath.Join(root, "deploy", "monitoring", "alerts.yaml")
	rules, err := os.ReadFile(path)
	must(t, "read the alert rules", err)
	for _, found := range regexp.MustCompile(`- alert: (\w+)`).FindAllStringSubmatch(string(rules), -1) {
		names = append(names, found[1])
	}
	return path, names
}

// FiringAlerts has promtool run deploy/'s rules on real scrapes, and returns what fires,
// by name. An instance's scrapes lie a minute apart, and the last is repeated for twenty
// minutes, with no value changed. FirnDiskFilling depends on the machine's own disk.
func FiringAlerts(t T, scrapes ...Scrape) map[string][]Alert {
	t.Helper()
	path, names := AlertRules(t)
	group, end := replay(scrapes)
	for _, name := range names {
		group.Alerts = append(group.Alerts, alertCase{Name: name, At: end})
	}
	// No alert is expected, so promtool lists each that there is.
	report, passed := group.run(t, path)
	firing := map[string][]Alert{}
	for _, found := range reportedAlert.FindAllStringSubmatch(report, -1) {
		alert := Alert{Labels: parseLabels(t, found[1]), Annotations: parseLabels(t, found[2])}
		firing[alert.Labels["alertname"]] = append(firing[alert.Labels["alertname"]], alert)
	}
	if !passed && len(firing) == 0 {
		t.Fatalf("promtool failed:\n%s", report)
	}
	return firing
}

// ExpectSeries fails the test for each PromQL query that does not parse, or that
// finds no series in the scrapes, which are replayed as by FiringAlerts.
func ExpectSeries(t T, queries []string, scrapes ...Scrape) {
	t.Helper()
	group, end := replay(scrapes)
	for _, query := range queries {
		group.Queries = append(group.Queries, queryCase{Query: "absent(" + query + ")", At: end})
	}
	if report, passed := group.run(t); !passed {
		t.Errorf("some queries find nothing:\n%s", report)
	}
}

var (
	reportedAlert = regexp.MustCompile(`Labels:(\{.*\})\s+Annotations:(\{.*\})`)
	labelPair     = regexp.MustCompile(`(\w+)=("(?:[^"\\]|\\.)*")`)
)

func parseLabels(t T, text string) map[string]string {
	t.Helper()
	labels := map[string]string{}
	for _, pair := range labelPair.FindAllStringSubmatch(text, -1) {
		value, err := strconv.Unquote(pair[2])
		must(t, "parse "+text, err)
		labels[pair[1]] = value
	}
	return labels
}

// These are the parts of a file for `promtool test rules`.
type (
	testGroup struct {
		Interval string        `json:"interval"`
		Series   []inputSeries `json:"input_series"`
		Alerts   []alertCase   `json:"alert_rule_test"`
		Queries  []queryCase   `json:"promql_expr_test"`
	}
	inputSeries struct {
		Name   string `json:"series"`
		Values string `json:"values"`
	}
	alertCase struct {
		Name string `json:"alertname"`
		At   string `json:"eval_time"`
	}
	queryCase struct {
		Query string `json:"expr"`
		At    string `json:"eval_time"`
	}
)

// replay returns the scrapes as input series, and the time of the last sample.
func replay(scrapes []Scrape) (group testGroup, end string) {
	pages, minutes := map[string][]string{}, 0
	for _, s := range scrapes {
		pages[s.Instance] = append(pages[s.Instance], s.Page+"up 1\n")
		minutes = max(minutes, len(pages[s.Instance])+heldMinutes)
	}
	group.Interval = "1m"
	for instance, pages := range pages {
		values := map[string][]string{}
		for minute := range minutes {
			for line := range strings.Lines(pages[min(minute, len(pages)-1)]) {
				if strings.HasPrefix(line, "#") {
					continue
				}
				split := strings.LastIndexByte(line, ' ')
				if values[line[:split]] == nil {
					values[line[:split]] = slices.Repeat([]string{"stale"}, minutes)
				}
				values[line[:split]][minute] = strings.TrimSpace(line[split:])
			}
		}
		for series, samples := range values {
			name, labels, _ := strings.Cut(strings.TrimSuffix(series, "}"), "{")
			group.Series = append(group.Series, inputSeries{fmt.Sprintf(`%s{job="firn",instance=%q,%s}`, name, instance, labels), strings.Join(samples, " ")})
		}
	}
	return group, fmt.Sprint(minutes-1, "m")
}

func (g testGroup) run(t T, rules ...string) (report string, passed bool) {
	t.Helper()
	file, err := json.Marshal(struct { // JSON is YAML too.
		Rules []string    `json:"rule_files"`
		Tests []testGroup `json:"tests"`
	}{rules, []testGroup{g}})
	must(t, "encode a test for promtool", err)
	path := filepath.Join(t.TempDir(), "test.yaml")
	must(t, "write a test for promtool", os.WriteFile(path, file, 0o600))
	result := Run(t, Command(Tool(t, "promtool"), "test", "rules", path))
	return result.Stdout + result.Stderr, result.Code == 0
}
