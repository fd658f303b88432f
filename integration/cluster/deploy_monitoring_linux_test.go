package cluster

import (
	"encoding/json"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/firn/firn/integration/internal/harness"
)

func TestComposesMonitoringProfileMountsFilesThatExistAndScrapesEveryBroker(t *testing.T) {
	harness.OnlyFull(t)
	t.Parallel()
	deploy := filepath.Join(repositoryRoot, "deploy")
	compose := harness.Command(harness.Tool(t, "docker-compose"), "--file", filepath.Join(deploy, "compose.yaml"), "--profile", "monitoring", "config", "--format", "json")
	var project struct {
		Services map[string]struct {
			Profiles    []string
			Environment map[string]string
			Volumes     []struct{ Type, Source string }
			Ports       []struct {
				HostIP string `json:"host_ip"`
			}
		}
	}
	harness.Check(t, json.Unmarshal([]byte(harness.Output(t, compose)), &project))
	for _, name := range []string{"prometheus", "grafana"} {
		service := project.Services[name]
		if len(service.Profiles) != 1 || len(service.Ports) != 1 || service.Ports[0].HostIP != "127.0.0.1" {
			t.Errorf("%s is not optional, or not on loopback: %+v", name, service)
		}
		for _, volume := range service.Volumes {
			if _, err := os.Stat(volume.Source); volume.Type == "bind" && err != nil {
				t.Errorf("%s: %v", name, err)
			}
		}
	}

	config, err := os.ReadFile(filepath.Join(deploy, "monitoring", "prometheus.yaml"))
	harness.Check(t, err)
	for name, service := range project.Services {
		listener, broker := service.Environment["FIRN_HTTP_LISTENER"]
		if target := strings.Replace(listener, "0.0.0.0", name, 1); broker && !regexp.MustCompile(`targets: .*"`+target+`"`).Match(config) {
			t.Errorf("Prometheus does not scrape %s", target)
		}
	}
}
