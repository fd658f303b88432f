package formats

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/firn/firn/integration/internal/harness"
)

// copyOfNewest is for the tests that raise a version. They fail once the broker reads
// that one too, until there is a fixture of it.
func copyOfNewest(t *testing.T, shape string) *site {
	t.Helper()
	all := versions(t)
	return copyOf(t, filepath.Join(all[len(all)-1], shape))
}

const laterFormat = ` has format version [\d.]+, and this broker reads up to [\d.]+: upgrade`

// refusalOf matches the words with which a broker refuses a file or an object.
func refusalOf(path string) string {
	return regexp.QuoteMeta(filepath.Base(filepath.Dir(path))+"/"+filepath.Base(path)) + laterFormat
}

func awaitMatch(t *testing.T, text func() string, pattern string) {
	t.Helper()
	harness.Eventually(t, "the broker says "+pattern, func() error {
		if said := text(); !regexp.MustCompile(pattern).MatchString(said) {
			return errors.New("it says:\n" + said)
		}
		return nil
	})
}

func (s *site) tierStatus() string { return s.brokers[0].CLI("", "tier", "status").Stdout }

func TestALogDirInALaterFormatStopsTheStartUntouched(t *testing.T) {
	t.Parallel()
	s := copyOfNewest(t, single)
	for file, raise := range map[string]func([]byte) []byte{
		"firn.json":                   raiseText,
		"orders-1/partition.metadata": raiseText,
		"_etcd/member/snap/db":        raiseEtcd,
	} {
		words := refusalOf(s.edit(s.last("broker-1/"+file), raise))
		if file == "firn.json" { // which speaks for the whole directory
			words = "broker-1: it" + laterFormat
		}
		harness.ExpectUntouched(t, func() { harness.ExpectMatches(t, s.brokers[0].StartRefused(), words, 1) }, s.root)
		s.undoEdits()
	}
}

func TestABucketInALaterFormatIsNamedAndLeftAlone(t *testing.T) {
	t.Parallel()
	// A later description says nothing of the partitions' objects, whose sweep goes on.
	for object, spared := range map[string]string{"generation/*": "*", "cluster/*": "cluster"} {
		t.Run(filepath.Dir(object), func(t *testing.T) {
			t.Parallel()
			s := copyOfNewest(t, single)
			for _, path := range s.files(s.bucket() + object) {
				s.edit(path, raiseText)
			}
			harness.ExpectUntouched(t, func() {
				s.start("0")
				// Its segment is due for an upload, and the change for a description.
				s.create("witness", 1, harness.EvictAtOnce(), harness.Settings{"segment.ms": "1"})
				s.putOne(s.client, "witness", 0)
				words := filepath.Dir(object) + `/\S+` + laterFormat
				awaitMatch(t, s.brokers[0].Log, words)
				if harness.Full() { // An upload waits ten seconds for a description.
					awaitMatch(t, s.tierStatus, words)
					s.check()
				}
				s.checkTopic("witness")
				expect(s, "the last tiered offset", s.Offsets("witness", harness.LatestTiered)[0], -1)
				s.stop()
			}, s.files(s.bucket()+spared)...)
		})
	}
}

func TestWhatReadsABucketAloneRefusesALaterFormatByName(t *testing.T) {
	t.Parallel()
	s := copyOfNewest(t, single)
	s.loseAllButTheBucket()
	for _, c := range []struct {
		objects string
		raise   func([]byte) []byte
		command *exec.Cmd
	}{
		{"cluster/*", raiseText, s.onBucket("ls")},
		{"topics/prices-*/0/manifest.*", raiseListing, s.onBucket("ls")},
		{"topics/long-*/0/page.*", raiseListing, s.onBucket("cat", "long")},
		{"groups/*/*", raiseMeta, s.brokers[0].RestoreCommand("--dry-run")},
	} {
		for _, path := range s.files(s.bucket() + c.objects) {
			s.edit(path, c.raise)
		}
		harness.ExpectUntouched(t, func() {
			result := harness.Run(t, c.command)
			expect(s, "the exit status with "+c.objects+" in a later format", result.Code, 1)
			harness.ExpectMatches(t, result.Stderr, strings.ReplaceAll(c.objects, "*", `\S*`)+laterFormat, 1)
		}, s.root)
		s.undoEdits()
	}
}

func TestAReplacedDescriptionInALaterFormatIsNotDeleted(t *testing.T) {
	harness.OnlyFull(t)
	t.Parallel()
	s := copyOfNewest(t, single)
	replaced := s.files(s.bucket() + "cluster/*")[0]
	s.start(anHour)
	s.create("witness", 1)
	s.putOne(s.client, "witness", 0)
	s.whole().MakeCold("witness") // which takes a new description
	s.stop()
	harness.ExpectUntouched(t, func() {
		s.start("0")
		awaitMatch(t, s.brokers[0].Log, `cannot delete old descriptions.*`+refusalOf(replaced))
		s.stop()
	}, s.edit(replaced, raiseText))
}

func TestEtcdInALaterFormatStopsTheStartUntouched(t *testing.T) {
	t.Parallel()
	s := copyOfNewest(t, cluster)
	etcd, ctx := s.cluster.Etcd.Client(t), harness.Context(t)
	put := func(key, value string) {
		_, err := etcd.Put(ctx, s.etcdPrefix()+key, value)
		harness.Check(t, err)
	}
	expectRefusal := func() {
		t.Helper()
		before := s.dumpEtcd()
		harness.ExpectUntouched(t, func() {
			harness.ExpectMatches(t, s.brokers[0].StartRefused(), `the metadata has format version \d+ and this build reads up to \d+: run a newer Firn`, 1)
		}, s.root)
		expect(s, "etcd's revision", s.dumpEtcd().Revision, before.Revision)
	}
	keys := s.dumpEtcd().Keys
	put("cluster", string(raiseText(raiseText(keys["cluster"].Value)))) // The next is that of a restored cluster.
	expectRefusal()

	// The version is still named as the cause if no other value can be read.
	delete(keys, "cluster")
	for key := range keys {
		put(key, `["of another shape"]`)
	}
	expectRefusal()
}

func TestKeysAndObjectsOfUnknownKindsAreLeftAlone(t *testing.T) {
	harness.OnlyFull(t)
	t.Parallel()
	s := copyOfNewest(t, cluster)
	etcd, ctx := s.cluster.Etcd.Client(t), harness.Context(t)
	keys := []string{"later", "later/1", "partitions/" + s.Topics["orders"].ID + "/later/0"}
	for _, key := range keys {
		_, err := etcd.Put(ctx, s.etcdPrefix()+key, `"kept"`)
		harness.Check(t, err)
	}
	var files []string
	for _, dir := range slices.Concat(s.files(s.bucket()+"topics/orders-*/0"), s.files("broker-[12]/orders-0")) {
		files = append(files, filepath.Join(dir, "later.bin"))
		harness.Check(t, os.WriteFile(files[len(files)-1], []byte("kept"), 0o600))
	}
	harness.ExpectUntouched(t, func() { openAndCarryOn(s) }, files...)
	for _, key := range keys {
		resp, err := etcd.Get(ctx, s.etcdPrefix()+key, clientv3.WithKeysOnly())
		harness.Check(t, err)
		if len(resp.Kvs) != 1 || resp.Kvs[0].Version != 1 {
			t.Errorf("%s is now %v", key, resp.Kvs)
		}
	}
}

// A damaged replica that is out of the ISR drops its log and copies the leader's.
func TestAReplicaInALaterFormatIsNotCopiedAfresh(t *testing.T) {
	harness.OnlyFull(t)
	t.Parallel()
	s := copyOfNewest(t, cluster)
	raised := []string{
		s.edit(s.last("broker-3/orders-0/checkpoint.json"), raiseSealed),
		s.edit(s.last("broker-3/orders-1/*.snapshot"), raiseNumber),
	}
	harness.ExpectUntouched(t, func() {
		s.start(anHour)
		for number, path := range raised {
			// It says this once it has failed for ten seconds.
			awaitMatch(t, s.cluster.Broker(3).Log, `cannot copy a partition from its leader.*`+refusalOf(path))
			s.cluster.AwaitISR("orders", int32(number), 1, 2)
			s.putOne(s.client, "orders", int32(number))
		}
		s.cluster.AwaitISR("orders", 2, 1, 2, 3)
		s.stop()
	}, s.files("broker-3/orders-[01]")...)
}
