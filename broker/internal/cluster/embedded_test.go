package cluster

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.etcd.io/etcd/server/v3/embed"
	"go.uber.org/goleak"
)

const victimDir = "FIRN_TEST_VICTIM_DIR"

func TestMain(m *testing.M) {
	if dir := os.Getenv(victimDir); dir != "" {
		fmt.Fprintln(os.Stderr, victim(dir))
		os.Exit(1)
	}
	goleak.VerifyTestMain(m)
}

// victim creates topics until it is killed, and prints each one's name.
func victim(dir string) error {
	fmt.Println("starting")
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	c, err := Connect(ctx, Config{Dir: dir, Prefix: "/firn"})
	if err == nil {
		_, err = c.Register(ctx, registration(1, "a"))
	}
	for err == nil {
		name := fmt.Sprint("topic-", len(c.Image().Topics()))
		if _, _, err = c.CreateTopic(ctx, name, onBroker(1, 200), nil); err == nil {
			fmt.Println(name)
		}
	}
	return err
}

// killVictim kills a victim some time after it has printed so many lines, and
// returns the topics that it had created.
func killVictim(t *testing.T, dir string, lines int, after time.Duration) (topics []string) {
	var stderr strings.Builder
	cmd := exec.CommandContext(t.Context(), os.Args[0])
	cmd.Env, cmd.Stderr = append(os.Environ(), victimDir+"="+dir), &stderr
	stdout, err := cmd.StdoutPipe()
	check(t, err)
	check(t, cmd.Start())
	var printed []string
	for scanner := bufio.NewScanner(stdout); scanner.Scan(); {
		if printed = append(printed, scanner.Text()); len(printed) == lines {
			time.AfterFunc(after, func() { _ = cmd.Process.Kill() })
		}
	}
	if _ = cmd.Wait(); cmd.ProcessState.Exited() {
		t.Fatalf("the process ended by itself: %s", &stderr)
	}
	return printed[1:]
}

func TestEmbeddedSurvivesKills(t *testing.T) {
	t.Parallel()
	rounds := 1
	if os.Getenv("FIRN_TEST_FULL") == "1" {
		rounds = 40
	}
	random := rand.New(rand.NewPCG(1, 2))
	upTo := func(d time.Duration) time.Duration { return time.Duration(random.Int64N(int64(d))) }
	for range rounds {
		cfg := embedded(t)
		var topics []string
		for _, millis := range []int64{20, 200, 600} { // in the first start, or soon after
			topics = append(topics, killVictim(t, cfg.Dir, 1, upTo(time.Duration(millis)*time.Millisecond))...)
		}
		topics = append(topics, killVictim(t, cfg.Dir, 3, upTo(5*time.Millisecond))...)

		c := connect(t, cfg)
		for _, name := range topics {
			if c.Image().Topic(name) == nil {
				t.Fatalf("%s was created and is gone", name)
			}
		}
		check(t, c.Close())
	}
}

func TestEmbeddedClearsAnUnfinishedFirstStart(t *testing.T) {
	t.Parallel()
	cfg := embedded(t)
	_, err := prepareDir(cfg.Dir)
	check(t, err)
	check(t, os.MkdirAll(filepath.Join(cfg.Dir, "member", "snap"), 0o700))
	check(t, os.WriteFile(filepath.Join(cfg.Dir, "member", "snap", "db"), []byte("torn"), 0o600))
	if connect(t, cfg).Image().Cluster.ID == "" {
		t.Fatal("no cluster was created")
	}
}

func TestEmbeddedRestartsQuietlyWithItsState(t *testing.T) {
	t.Parallel()
	var log journal
	cfg := embedded(t)
	cfg.Logger = log.logger()
	first := broker(t, cfg, registration(1, "a"))
	id := create(t, first, "orders", 1)
	check(t, first.Close())

	cfg.ClusterID = first.Image().Cluster.ID
	second := connect(t, cfg)
	if im := second.Image(); im.TopicByID(id) == nil || im.Broker(1).Live {
		t.Errorf("topic %v, broker %+v; want the topic, and the broker registered without its lease", im.TopicByID(id), im.Broker(1))
	}
	check(t, second.Close())
	if log.String() != "" {
		t.Errorf("logged:\n%s", &log)
	}
}

func TestEmbeddedHistoryIsCompactedAndItsDatabaseStaysSmall(t *testing.T) {
	t.Parallel()
	cfg := embedded(t)
	c := broker(t, cfg, registration(1, "a"))
	id := create(t, c, "orders", 1)
	for round := range int64(2) {
		old := c.Image().Revision
		for i := range int64(historyRevisions) {
			check(t, c.CommitLogStart(t.Context(), id, 0, 0, round*historyRevisions+i+1))
		}
		eventually(t, "the old revision is gone", func() bool {
			_, err := c.etcd.Get(t.Context(), "/firn/cluster", clientv3.WithRev(old))
			return errors.Is(err, rpctypes.ErrCompacted)
		})
	}
	check(t, c.Close())
	if p := connect(t, cfg).Image().TopicByID(id).Partitions[0]; p.LogStart != 2*historyRevisions {
		t.Errorf("after a restart the log starts at %d", p.LogStart)
	}
	// A restart makes the whole file resident.
	info, err := os.Stat(filepath.Join(cfg.Dir, "member", "snap", "db"))
	check(t, err)
	if info.Size() > 1<<20 {
		t.Errorf("the database's file has %d bytes", info.Size())
	}
}

func TestEmbeddedStartCanBeCancelled(t *testing.T) {
	t.Parallel()
	cfg := embedded(t)
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	_, err := Connect(ctx, cfg)
	wantError(t, err, "canceled")
	connect(t, cfg)
}

func TestANewMemberLeadsWithoutATick(t *testing.T) {
	cfg := embeddedConfig(t.TempDir(), slog.New(slog.DiscardHandler))
	cfg.TickMs, cfg.ElectionMs, cfg.InitialElectionTickAdvance = 10_000, 50_000, false
	server, err := embed.StartEtcd(cfg)
	if err != nil {
		t.Fatal(err)
	}
	defer server.Close()
	ctx, cancel := context.WithTimeout(t.Context(), 40*time.Second)
	defer cancel()
	if err := awaitReady(ctx, server.Server, true); err != nil {
		t.Error(err)
		server.Server.HardStop()
	}
}
