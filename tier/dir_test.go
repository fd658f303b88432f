package tier

import (
	"errors"
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/firn/firn/tier/internal/memfs"
	"github.com/firn/firn/tier/internal/remote"
	"github.com/firn/firn/tier/vfs"
)

func TestForeignDirectoriesAreRefusedUntouched(t *testing.T) {
	const mine = `{"version":1,"cluster_id":"cluster","generation":0,"node_id":1,"directory_id":"a"}`
	but := func(from, to string) string { return strings.Replace(mine, from, to, 1) }
	for words, files := range map[string]map[string]string{
		"Apache Kafka's":       {"/a/meta.properties": "version=1"},
		"set node.id=2":        {"/a/firn.json": but(`"node_id":1`, `"node_id":2`)},
		"cluster other":        {"/a/firn.json": but(`"cluster"`, `"other"`)},
		"generation 3":         {"/a/firn.json": but(`"generation":0`, `"generation":3`)},
		"upgrade":              {"/a/firn.json": but(`"version":1`, `"version":2`)},
		"damaged":              {"/a/firn.json": "{}"},
		"is a copy of":         {"/a/firn.json": mine, "/b/firn.json": mine},
		"check log.dirs":       {"/a/firn.json": mine, "/b/firn.json": strings.NewReplacer(`"cluster"`, `"x"`, `"a"`, `"b"`).Replace(mine)},
		"like a partition":     {"/a/orders-0/00000000000000000000.log": "x"},
		"which topic orders-0": {"/a/firn.json": mine, "/a/orders-0/00000000000000000000.log": "x"},
	} {
		t.Run(words, func(t *testing.T) {
			disk := memfs.New()
			for path, content := range files {
				if err := errors.Join(disk.MkdirAll(filepath.Dir(path)), vfs.Replace(disk, path, []byte(content))); err != nil {
					t.Fatal(err)
				}
			}
			disk.Intercept(func(op memfs.Op) error {
				if op.Mutates() && op.Kind != memfs.Mkdir {
					t.Errorf("%s %s", op.Kind, op.Path)
				}
				return nil
			})
			e, err := Open(Config{NodeID: 1, Dirs: []string{"/a", "/b"}, FS: disk})
			if err == nil {
				err = e.Join(Cluster{ID: clusterID}, nil)
			}
			mentions(t, err, words)
		})
	}
}

func TestADirectoryServesOneEngineAndRemembersACleanStop(t *testing.T) {
	simulate(t, tiered, func(t *testing.T, r *rig) {
		_, err := Open(r.engine.cfg)
		mentions(t, err, "is in use")

		first := r.engine.Identity()
		r.stop()
		r.start()
		second := r.engine.Identity()
		r.cutPower()
		third := r.engine.Identity()
		equal(t, "cluster ids", first.ClusterID+","+second.ClusterID, ","+clusterID)
		equal(t, "directory id", third.Directories[0], first.Directories[0])
		equal(t, "clean starts", [3]int64{first.CleanStart, second.CleanStart, third.CleanStart}, [3]int64{0, 1, 0})
	})
}

func TestNewLogsGoToTheDirectoryWithTheFewest(t *testing.T) {
	simulate(t, tiered, func(t *testing.T, r *rig) {
		cfg := r.engine.cfg
		cfg.Dirs = []string{logDirPath, "/more"}
		r.stop()
		var err error
		r.engine, err = Open(cfg)
		r.must(err)
		equal(t, "clean start with a new directory", r.engine.Identity().CleanStart, 0)
		r.must(r.engine.Join(Cluster{ID: clusterID}, r.link))
		for i := range int32(4) {
			_, err := r.engine.OpenLog(ID{Topic: orders.Topic, TopicID: orders.TopicID, Partition: i}, tiered, State{})
			r.must(err)
		}
		equal(t, "partitions", strings.Join(r.files("/more", ""), " "), "firn.json orders-1 orders-3")
	})
}

func TestALogNeverServesAnotherTopicsFiles(t *testing.T) {
	namesake := ID{Topic: orders.Topic, TopicID: [16]byte{2}}
	for want, retire := range map[string]func(*Engine, ID) error{
		"firn.json orders-0": (*Engine).Remove,
		"firn.json orders-0 orders-0.AQAAAAAAAAAAAAAAAAAAAA.stray": (*Engine).SetAside,
	} {
		simulate(t, tiered, func(t *testing.T, r *rig) {
			r.fill(5)
			log, err := r.engine.OpenLog(namesake, tiered, State{})
			r.must(err)
			_, err = log.Offsets()
			mentions(t, err, "an earlier topic")

			r.must(retire(r.engine, orders))
			_, err = r.log.Read(0, 100, true)
			equal(t, "the old log has gone", errors.Is(err, kerr.NotLeaderForPartition), true)
			settle()
			r.log = log
			equal(t, "the new log", r.offsets(), Offsets{LastEpoch: -1})
			equal(t, "the directory", strings.Join(r.files(logDirPath, ""), " "), want)
		})
	}
}

func TestMetadataThatIsOlderThanTheDirectoryIsRefused(t *testing.T) {
	for _, c := range []struct {
		clean   bool
		found   Revision
		refused bool
	}{
		{clean: false, found: Revision{Topics: 4, Latest: 99}, refused: true},
		{clean: false, found: Revision{Topics: 5, Latest: 5}, refused: false},
		{clean: true, found: Revision{Topics: 5, Latest: 8}, refused: true},
		{clean: true, found: Revision{Topics: 5, Latest: 9}, refused: false},
	} {
		simulate(t, tiered, func(t *testing.T, r *rig) {
			r.engine.Witness(Revision{Topics: 5, Latest: 5})
			r.engine.Witness(Revision{Topics: 5, Latest: 9})
			cfg := r.engine.cfg
			if c.clean {
				r.stop()
			}
			r.crash(loseAll)
			cfg.FS = r.disk
			var err error
			r.engine, err = Open(cfg)
			r.must(err)
			err = r.engine.Join(Cluster{ID: clusterID, Revision: c.found}, r.link)
			equal(t, fmt.Sprintf("%+v", c), errors.Is(err, remote.ErrRolledBack), c.refused)
		})
	}
}

func TestAStartOnRestoredMetadataDoesNotShutOutTheTrueOne(t *testing.T) {
	simulate(t, tiered, func(t *testing.T, r *rig) {
		truth, cfg := Revision{Topics: 5, Latest: 9}, r.engine.cfg
		join := func() (err error) {
			r.crash(loseAll)
			cfg.FS = r.disk
			r.engine, err = Open(cfg)
			r.must(err)
			return r.engine.Join(Cluster{ID: clusterID, Revision: truth}, r.link)
		}
		r.engine.Witness(truth)
		r.must(join())
		r.engine.Witness(Revision{Topics: 11, Latest: 12})
		r.engine.failOn(remote.ErrRolledBack)
		r.must(r.engine.Close(1))
		r.must(join())
	})
}
