package integration

import (
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/firn/firn/integration/internal/harness"
)

type configCheck struct {
	OK       bool
	Faults   []struct{ Key, Message string }
	Warnings []string
}

// settingsOnFile returns what runs a command on a file, which must stay alone in its directory.
func settingsOnFile(t *testing.T, settings string) func(line string) harness.Result {
	dir := t.TempDir()
	harness.Check(t, os.WriteFile(filepath.Join(dir, "server.properties"), []byte(settings), 0o600))
	return func(line string) (result harness.Result) {
		cmd := harness.Firn(t, strings.Fields(line)...)
		cmd.Dir, cmd.Env = dir, append(cmd.Env, "FIRN_NUM_PARTITION=3")
		harness.ExpectUntouched(t, func() { result = harness.Run(t, cmd) }, dir)
		if strings.Contains(result.Stdout+result.Stderr, "hunter2") {
			t.Errorf("firn %s shows a secret: %+v", line, result)
		}
		return result
	}
}

func TestConfigCheckListsEveryFaultAsServeDoes(t *testing.T) {
	t.Parallel()
	firn := settingsOnFile(t, "log.segment.bytes=128MiB\r\nzookeeper.connect=z:2181\r\nremote.storage.url=s3://id:hunter2@logs\r\nremote.storage.secret.key=hunter2\r\n")
	const args = " server.properties --override node.id=one"
	var check configCheck
	result := firn("config check --json" + args)
	harness.Check(t, json.Unmarshal([]byte(result.Stdout), &check))
	var keys, messages []string
	for _, fault := range check.Faults {
		keys, messages = append(keys, fault.Key), append(messages, fault.Message)
	}
	want := []string{"log.segment.bytes", "node.id", "remote.storage.url", "remote.storage.access.key", "zookeeper.connect"}
	if result.Code != 1 || check.OK || !slices.Equal(keys, want) {
		t.Errorf("the check ended with %+v, want faults in %q", result, want)
	}
	if refusal := firn("serve" + args).Stderr; refusal != "firn: "+strings.Join(messages, "\n")+"\n" {
		t.Errorf("serve says %q, and the check %q", refusal, messages)
	}
	harness.ExpectMatches(t, firn("config check"+args).Stdout,
		`(?m)^FAULT: .*write log.segment.bytes=134217728$|^WARNING: .*did you mean FIRN_NUM_PARTITIONS\?$`, 2)
	if result := firn("config check server.properties remote.storage.secret.key=hunter2"); result.Code != 2 {
		t.Errorf("a stray argument ended the check with %+v", result)
	}
}

func TestConfigCheckPassesWithWarningsAndReadsCertificates(t *testing.T) {
	t.Parallel()
	firn := settingsOnFile(t, "etcd.endpoints=127.0.0.1:1\netcd.username=u\netcd.password=hunter2\nremote.storage.url=file:///bucket\n")
	if result := firn("config check server.properties"); result.Code != 0 || !strings.HasPrefix(result.Stdout, "WARNING: num.partition ") {
		t.Errorf("the check ended with %+v", result)
	}
	if result := firn("config check server.properties --override etcd.tls.ca.file=absent"); result.Code != 1 || !strings.HasPrefix(result.Stdout, "FAULT: etcd.tls.ca.file") {
		t.Errorf("the check ended with %+v", result)
	}
}
