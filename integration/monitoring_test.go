package integration

import (
	"encoding/json"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/firn/firn/integration/internal/harness"
)

const monitoringDir = "../deploy/monitoring/"

func textOfFile(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile(path)
	harness.Check(t, err)
	return string(text)
}

// captures returns what the pattern's one group has matched, each time.
func captures(pattern, text string) (found []string) {
	for _, match := range regexp.MustCompile(pattern).FindAllStringSubmatch(text, -1) {
		found = append(found, match[1])
	}
	return found
}

func TestEveryAlertFiresInARuleTestAndIsExplained(t *testing.T) {
	t.Parallel()
	promtool := harness.Tool(t, "promtool")
	harness.Output(t, harness.Command(promtool, "check", "config", "--lint-fatal", monitoringDir+"prometheus.yaml"))
	harness.Output(t, harness.Command(promtool, "test", "rules", monitoringDir+"alerts_test.yaml"))

	_, alerts := harness.AlertRules(t)
	slices.Sort(alerts)
	for what, names := range map[string][]string{
		"fired":     captures(`alertname: (\w+)\n.*\n +exp_alerts:\n`, textOfFile(t, monitoringDir+"alerts_test.yaml")),
		"explained": captures("(?m)^\\| `(Firn\\w+)`", textOfFile(t, "../docs/operations.md")),
	} {
		if slices.Sort(names); len(alerts) == 0 || !slices.Equal(slices.Compact(names), alerts) {
			t.Errorf("the rules have %v, and %s are %v", alerts, what, names)
		}
	}
}

func TestAlertsAndTheDashboardUseOnlyWhatABrokerExports(t *testing.T) {
	t.Parallel()
	lint := harness.Command(harness.Tool(t, "promtool"), "check", "metrics")
	ca := harness.NewAuthority(t)
	b := harness.NewBroker(t, harness.Settings{"offsets.topic.num.partitions": "1"}, ca.Settings(ca.Issue("broker")))
	b.Listen("SSL") // for the metrics of logins and certificates
	b.Start()
	b.NewTopic("orders", 1, harness.SegmentPerBatch()).Produce(t, b.Client(), harness.Load{Batches: 3, Records: 1, Size: 10})
	var offsets kadm.Offsets
	offsets.AddOffset("orders", 0, 1, -1)
	harness.Check(t, b.Admin().CommitAllOffsets(harness.Context(t), "billing", offsets))
	b.AwaitUploaded("orders")
	scrape := b.Scrape()

	lint.Stdin = strings.NewReader(scrape.Page)
	harness.Output(t, lint)
	firing := harness.FiringAlerts(t, scrape)
	if delete(firing, "FirnDiskFilling"); len(firing) > 0 {
		t.Errorf("a healthy broker fires %v", firing)
	}

	path, _ := harness.AlertRules(t)
	for _, rule := range strings.Split(textOfFile(t, path), "- alert: ")[1:] {
		expectExported(t, scrape.Page, rule)
	}
	var dashboard struct {
		Templating struct{ List []struct{ Query string } }
		Panels     []struct {
			Targets []struct{ Expr, LegendFormat string }
		}
	}
	harness.Check(t, json.Unmarshal([]byte(textOfFile(t, monitoringDir+"dashboard.json")), &dashboard))
	for _, variable := range dashboard.Templating.List {
		expectExported(t, scrape.Page, variable.Query)
	}
	var queries []string
	variables := strings.NewReplacer("$job", "firn", "$instance", ".*", "$__rate_interval", "5m")
	for _, panel := range dashboard.Panels {
		for _, target := range panel.Targets {
			expectExported(t, scrape.Page, target.Expr+" "+target.LegendFormat)
			queries = append(queries, variables.Replace(target.Expr))
		}
	}
	if len(queries) == 0 {
		t.Fatal("the dashboard has no query")
	}
	harness.ExpectSeries(t, queries, scrape)

	for _, page := range []string{"operations", "from-kafka"} {
		for _, use := range captures("`(firn_[^`]+)`", textOfFile(t, "../docs/"+page+".md")) {
			expectExported(t, scrape.Page, use)
		}
	}
}

// expectExported checks the metrics that a rule or a query names, the labels by which it
// selects, groups or words them, and the values that it selects.
func expectExported(t *testing.T, page, use string) {
	t.Helper()
	series := `job="" instance=""`
	for _, metric := range captures(`\b((?:firn|process)_\w+)`, use) {
		found := captures(`(?m)^(`+metric+`[{ ].*)`, page)
		if len(found) == 0 {
			t.Errorf("the broker has no metric %s, as in: %s", metric, use)
		}
		series += strings.Join(found, " ")
	}
	labels := slices.Concat(captures(`\bby \((.*?)\)`, use), captures(`\$labels\.(\w+)`, use), captures(`\{\{(\w+)\}\}`, use))
	for _, label := range captures(`(\w+)`, strings.Join(labels, " ")) {
		if !regexp.MustCompile(`\b` + label + `="`).MatchString(series) {
			t.Errorf("the broker has no label %s, as in: %s", label, use)
		}
	}
	for _, matcher := range regexp.MustCompile(`(\w+)(?:=|[=!]~|!=)"(.*?)"`).FindAllStringSubmatch(use, -1) {
		for value := range strings.SplitSeq(matcher[2], "|") {
			if label := matcher[1]; label != "job" && label != "instance" && !strings.Contains(series, label+`="`+value+`"`) {
				t.Errorf("the broker has no series with %s=%q, as in: %s", label, value, use)
			}
		}
	}
}
