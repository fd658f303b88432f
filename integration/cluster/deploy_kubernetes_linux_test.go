package cluster

import (
	"cmp"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/firn/firn/integration/internal/harness"
)

// kubePod is what the program in pods prints of each.
type kubePod struct {
	Name, Zone                          string
	Hosts, Command, Env, Mounts, Probes []string
	Ports                               []int32
	Files                               map[string]string
}

func TestKubernetesManifests(t *testing.T) {
	harness.OnlyFull(t)
	t.Parallel()
	program := filepath.Join(t.TempDir(), "pods")
	runUnhurried(t, harness.Command("go", "build", "-C", "pods", "-buildvcs=false", "-o", program))
	etcd, firn := filepath.Join(repositoryRoot, "deploy/kubernetes/etcd.yaml"), filepath.Join(repositoryRoot, "deploy/kubernetes/firn.yaml")

	t.Run("would be refused with a mistake", func(t *testing.T) {
		text, err := os.ReadFile(firn)
		harness.Check(t, err)
		for _, c := range []struct{ right, wrong, complaint string }{
			{"podManagementPolicy:", "podmanagementPolicy:", "unknown field"},
			{"replicas: 3", "replicas: three", "cannot unmarshal"},
			{"policy/v1", "policy/v1beta1", "no kind"},
			{"name: firn }", "name: other }", "no pod of the service"},
			{"serviceName: firn-brokers", "serviceName: firn", "no headless service"},
			{"kubernetes.io/pod-index", "kubernetes.io/index", "has no field"},
		} {
			path := filepath.Join(t.TempDir(), "firn.yaml")
			harness.Check(t, os.WriteFile(path, []byte(strings.Replace(string(text), c.right, c.wrong, 1)), 0o600))
			if result := harness.Run(t, harness.Command(program, etcd, path)); result.Code != 1 || !strings.Contains(result.Stderr, c.complaint) {
				t.Errorf("with %q it exits with %d: %s", c.wrong, result.Code, result.Stderr)
			}
		}
	})

	t.Run("make a cluster with a rack for each zone", func(t *testing.T) {
		var pods []kubePod
		harness.Check(t, json.Unmarshal([]byte(harness.Output(t, harness.Command(program, etcd, firn))), &pods))
		brokers := runOnLoopback(t, pods)
		metadata, err := brokers[0].Admin().BrokerMetadata(harness.Context(t))
		harness.Check(t, err)
		var got []string
		for _, b := range metadata.Brokers {
			got = append(got, fmt.Sprintf("%d %s %s:%d", b.NodeID, *cmp.Or(b.Rack, new("")), b.Host, b.Port))
		}
		if want := []string{"1 zone-a " + brokers[0].Addr, "2 zone-b " + brokers[1].Addr, "3 zone-c " + brokers[2].Addr}; !slices.Equal(got, want) {
			t.Errorf("the brokers are %q, want %q", got, want)
		}

		harness.ExpectMatches(t, brokers[0].CLI("", "topic", "create", "orders").Stdout, `3 copies. A write with acks=all needs 2`, 1)
		brokers[1].CLI("a\nb\n", "produce", "orders")
		if got := brokers[2].CLI("", "consume", "orders", "--count", "2"); got.Stdout != "a\nb\n" {
			t.Errorf("consumed %+v", got)
		}
		for _, b := range brokers {
			if strings.Contains(b.Log(), "ignored") {
				t.Errorf("a broker ignores a setting:\n%s", b.Log())
			}
		}
	})
}

// runOnLoopback starts each pod's command with its environment and files, and waits for
// its probes. A port of a pod becomes a free one, and a mount a temporary directory.
func runOnLoopback(t *testing.T, pods []kubePod) (brokers []*harness.Broker) {
	addrs := map[string]string{}
	for _, p := range pods {
		for _, port := range p.Ports {
			addr := harness.FreeAddr(t)
			for _, host := range p.Hosts {
				addrs[fmt.Sprint(host, ":", port)] = addr
			}
		}
	}
	// This is what the Secret would hold, and the bucket that the user would name.
	var secret []string
	for key, value := range harness.SharedMinIO(t).NewBucket(t, "s3").Settings() {
		secret = append(secret, "FIRN_"+strings.ToUpper(strings.ReplaceAll(key, ".", "_"))+"="+value)
	}

	var probes []string
	for _, p := range pods {
		root := t.TempDir()
		local := func(texts ...string) (moved []string) {
			for _, text := range texts {
				text = podAddress.ReplaceAllStringFunc(text, func(addr string) string {
					local, known := addrs[strings.Replace(addr, "0.0.0.0", p.Hosts[0], 1)]
					if !known {
						t.Fatalf("%s names %s, which is no port of a pod", p.Name, addr)
					}
					return local
				})
				moved = append(moved, absolutePath.ReplaceAllStringFunc(text, func(path string) string {
					if !slices.ContainsFunc(p.Mounts, func(mount string) bool { return strings.HasPrefix(path, mount+"/") }) {
						t.Fatalf("%s names %s, which is on no volume", p.Name, path)
					}
					return root + path
				}))
			}
			return moved
		}
		for path, text := range p.Files {
			harness.Check(t, os.MkdirAll(filepath.Dir(root+path), 0o700))
			harness.Check(t, os.WriteFile(root+path, []byte(local(text)[0]), 0o600))
		}
		probes = append(probes, local(p.Probes...)...)
		if p.Command[0] == "etcd" {
			cmd := harness.Command(harness.EtcdBinary(t), local(p.Command[1:]...)...)
			cmd.Env = append(cmd.Env, local(p.Env...)...)
			harness.Spawn(t, cmd)
			continue
		}
		if !slices.Equal(p.Command[:2], []string{"firn", "serve"}) {
			t.Fatalf("%s runs %q", p.Name, p.Command)
		}
		b := harness.NewBroker(t)
		b.Addr, b.Settings, b.Args, b.Env = addrs[p.Hosts[0]+":9092"], nil, local(p.Command[2:]...), slices.Concat(secret, local(p.Env...))
		b.Launch()
		brokers = append(brokers, b)
	}
	for _, probe := range probes {
		harness.Eventually(t, probe+" answers", func() error { return harness.Firn(t, "health", probe).Run() })
	}
	return brokers
}

var (
	podAddress   = regexp.MustCompile(`[\w.$()-]+:\d+`)
	absolutePath = regexp.MustCompile(`\B/(etc|var)/[\w./-]+`)
)
