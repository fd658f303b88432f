package harness

import (
	"io"
	"net/http"
	"slices"
	"strconv"
	"strings"
)

// httpClient uses no proxy, and keeps no connection to a server that may die.
var httpClient = &http.Client{Transport: &http.Transport{DisableKeepAlives: true}, Timeout: Patience}

func httpGet(url string) (status int, body string, err error) {
	resp, err := httpClient.Get(url)
	if err != nil {
		return 0, "", err
	}
	defer resp.Body.Close()
	data, err := io.ReadAll(resp.Body)
	return resp.StatusCode, string(data), err
}

// Get requests a path, such as "/readyz", from the broker's HTTP listener.
func (b *Broker) Get(path string) (status int, body string) {
	b.t.Helper()
	status, body, err := httpGet("http://" + b.HTTPAddr + path)
	must(b.t, "GET "+path, err)
	return status, body
}

// Metric sums the series of a metric that have all the given labels, each
// written as in `op="put"`. The test fails if the broker has no such metric.
func (b *Broker) Metric(name string, labels ...string) float64 {
	b.t.Helper()
	_, page := b.Get("/metrics")
	sum, known := 0.0, false
	for line := range strings.Lines(page) {
		if !strings.HasPrefix(line, name+" ") && !strings.HasPrefix(line, name+"{") {
			continue
		}
		known = true
		split := strings.LastIndexByte(line, ' ')
		has := strings.Split(strings.Trim(line[len(name):split], "{}"), ",")
		if slices.ContainsFunc(labels, func(label string) bool { return !slices.Contains(has, label) }) {
			continue
		}
		value, err := strconv.ParseFloat(strings.TrimSpace(line[split:]), 64)
		must(b.t, "parse "+line, err)
		sum += value
	}
	if !known {
		b.t.Fatalf("the broker has no metric %s", name)
	}
	return sum
}
