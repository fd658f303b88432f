package config

import (
	"fmt"
	"log/slog"
	"maps"
	"os"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

func faultyKeys(faults []Fault) []string {
	var keys []string
	for _, fault := range faults {
		keys = append(keys, fault.Key)
	}
	return slices.Sorted(slices.Values(keys))
}

// No mistake hides another, and none is blamed on a second key.
func TestEveryMistakeIsOneFaultWhateverElseIsWrong(t *testing.T) {
	mistakes := map[string]string{
		"log.segment.bytes":         "log.segment.bytes=128MiB",
		"node.id":                   "node.id=one",
		"logging.format":            "logging.format=xml",
		"log.dirs":                  "log.dirs=/a,/a/b",
		"http.listener":             "http.listener=9680",
		"remote.storage.url":        "remote.storage.url='s3://bucket'",
		"remote.storage.endpoint":   "remote.storage.endpoint=store:9000",
		"remote.storage.access.key": "remote.storage.access.key=id",
		"etcd.endpoints":            "etcd.endpoints='e:1' zookeeper.connect=z:1 etcd.username=u etcd.password=p",
		"listeners":                 "listeners='OUT://h:1' advertised.listeners=OUT://h:1",
		"authorizer.class.name":     "authorizer.class.name=x.Authorizer",
		"replica.lag.time.max.ms":   "replica.lag.time.max.ms=1",
		"log.retention.hours":       "log.retention.hours=30d log.local.retention.ms=864000000",
	}
	rapid.Check(t, func(t *rapid.T) {
		keys := rapid.SliceOfDistinct(rapid.SampledFrom(slices.Sorted(maps.Keys(mistakes))), rapid.ID).Draw(t, "keys")
		overrides := []string{"remote.storage.url=s3://bucket"}
		for _, key := range keys {
			overrides = append(overrides, strings.Fields(mistakes[key])...)
		}
		b, faults := Review("", nil, overrides)
		if slices.Sort(keys); !slices.Equal(faultyKeys(faults), keys) {
			t.Fatalf("got the faults %q, want one for each of %q", faults, keys)
		}
		if slices.ContainsFunc(b.Warnings, func(w string) bool { return !strings.HasPrefix(w, "these settings have no effect") }) {
			t.Fatalf("got the warnings %q", b.Warnings)
		}
	})
}

func TestAnUnreadFileBringsNoFaultsOfItsAbsence(t *testing.T) {
	b, faults := Review("absent", []string{"FIRN_LOGGING_FORMAT=json"}, []string{"etcd.endpoints=e:1", "node.id=one"})
	equal(t, faultyKeys(faults), []string{"", "node.id"})
	equal(t, b.Logging.JSON, true)
}

func TestASecretOnTheNextLineIsNotShown(t *testing.T) {
	b, faults := Review(writeFile(t, "remote.storage.access.key=id\nremote.storage.secret.key=\nhunter2+/==\nlisteners=PLAINTEXT://h:1\n"), nil, nil)
	warned(t, b, "the line after remote.storage.secret.key")
	equal(t, b.Listeners[0].Bind, "h:1")
	if shown := fmt.Sprint(b.Warnings, faults); strings.Contains(shown, "hunter2") {
		t.Errorf("the secret shows in %s", shown)
	}
}

func TestLoggingIsKnownDespiteFaults(t *testing.T) {
	file := writeFile(t, "node.id=one\nlogging.level=error\n")
	equal(t, LoadLogging(file, nil, []string{"logging.format=json"}), Logging{JSON: true, Level: slog.LevelError})
	b, _ := Review(file, nil, nil)
	notWarned(t, b, "logging")
}

func TestAPipeIsLeftForTheLoad(t *testing.T) {
	r, w, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	defer r.Close()
	fmt.Fprint(w, "node.id=7\nlogging.level=error\n")
	w.Close()
	file := fmt.Sprint("/dev/fd/", r.Fd())
	equal(t, LoadLogging(file, []string{"FIRN_LOGGING_FORMAT=json"}, nil), Logging{JSON: true})
	b, _ := Review(file, nil, nil)
	equal(t, b.NodeID, 7)
	warned(t, b, "logging.level", "no effect", "FIRN_LOGGING_LEVEL")
}
