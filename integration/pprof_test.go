package integration

import (
	"compress/gzip"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/firn/firn/integration/internal/harness"
)

func TestProfilesAreOffByDefault(t *testing.T) {
	b := harness.StartBroker(t)
	for _, name := range []string{"pprof/", "pprof/heap", "pprof/profile", "pprof/trace", "pprof/symbol", "pprof/cmdline", "vars", "requests"} {
		if status, _ := b.Get("/debug/" + name); status != http.StatusNotFound {
			t.Errorf("/debug/%s answers %d", name, status)
		}
	}
}

func TestProfilesAreServedWithoutTheCommandLine(t *testing.T) {
	const secret = "not-for-profiles"
	b := harness.StartBroker(t, harness.Settings{
		"http.pprof.enable": "true", "remote.storage.access.key": "firn", "remote.storage.secret.key": secret,
	})
	for name, want := range map[string]int{
		"pprof/": http.StatusOK, "pprof/heap?debug=1": http.StatusOK, "pprof/goroutine?debug=2": http.StatusOK,
		"pprof/trace?seconds=0.1": http.StatusOK, "pprof/cmdline": http.StatusNotFound, "vars": http.StatusNotFound,
	} {
		if status, body := b.Get("/debug/" + name); status != want || strings.Contains(body, secret) {
			t.Errorf("/debug/%s answers %d, want %d and no secret: %.200q", name, status, want, body)
		}
	}

	// At full size the profile outlasts the listener's write timeout.
	client := http.Client{Transport: &http.Transport{DisableKeepAlives: true}, Timeout: 2 * harness.Patience}
	response, err := client.Get(fmt.Sprintf("http://%s/debug/pprof/profile?seconds=%d", b.HTTPAddr, harness.Size(1, 31)))
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	unzipped, err := gzip.NewReader(response.Body)
	if err != nil {
		t.Fatalf("%s: %v", response.Status, err)
	}
	if profile, err := io.ReadAll(unzipped); err != nil || !strings.Contains(string(profile), "nanoseconds") {
		t.Errorf("the CPU profile is %.200q: %v", profile, err)
	}
}
