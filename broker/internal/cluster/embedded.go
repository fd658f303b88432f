package cluster

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"time"

	"go.etcd.io/etcd/server/v3/embed"
	"go.etcd.io/etcd/server/v3/etcdserver"
	"go.etcd.io/etcd/server/v3/etcdserver/api/v3client"
	"go.etcd.io/etcd/server/v3/storage/backend"
	"go.etcd.io/etcd/server/v3/storage/wal"
	"go.etcd.io/raft/v3/raftpb"
	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"
)

// unfinishedName is a file that exists from before etcd first writes to its
// directory until it has first been ready. etcd cannot always resume a first
// start that was killed, and until then it holds nothing of ours.
const unfinishedName = "unfinished"

// walBytes is the size of a file of etcd's log. It allocates two ahead, by
// default 128 MB of the log dir's disk.
const walBytes = 1 << 20

const campaignPause = 2 * time.Millisecond

const noQuota = -1

// etcd takes these two as package variables only.
func init() {
	wal.SegmentSizeBytes = walBytes
	// With a map above 16 MiB the database's file starts at that size, and a
	// restart makes all of it resident. This way it doubles as it fills.
	backend.InitialMmapSize = 0
}

func startEmbedded(ctx context.Context, dir string, log *slog.Logger) (*etcd, error) {
	name := "the embedded etcd in " + dir
	server, room, err := runServer(ctx, dir, log)
	if err != nil {
		return nil, fmt.Errorf("start %s: %w", name, err)
	}
	client := v3client.New(server.Server)
	return &etcd{
		Client:  client,
		name:    name,
		spend:   room.spend,
		backend: server.Server.Backend,
		close: func() error {
			_ = client.Close() // with no connection to close, it always reports "canceled"
			server.Close()
			return room.reserve.Close()
		},
	}, nil
}

func runServer(ctx context.Context, dir string, log *slog.Logger) (server *embed.Etcd, room *room, err error) {
	left, err := readDeparture(dir)
	if err != nil {
		return nil, nil, err
	}
	if left != (departure{}) {
		return nil, nil, left.refusal()
	}
	first, err := prepareDir(dir)
	if err != nil {
		return nil, nil, err
	}
	if err := checkStorageVersion(dir); err != nil {
		return nil, nil, err
	}
	if room, err = openRoom(dir); err != nil {
		return nil, nil, err
	}
	// A first start allocates two log files, for which this size makes room.
	err = room.spend(walBytes/4, func() (err error) {
		if server, err = embed.StartEtcd(embeddedConfig(dir, log)); err != nil {
			return err
		}
		if err = awaitReady(ctx, server.Server, first); err == nil && first {
			server.Server.Backend().ForceCommit()
			err = finishDir(dir)
		}
		if err != nil {
			server.Server.HardStop() // Close alone would wait for it to be ready
			server.Close()
			return err
		}
		room.server = server.Server
		return nil
	})
	if err != nil {
		return nil, nil, errors.Join(err, room.reserve.Close())
	}
	return server, room, nil
}

// awaitReady spares a new member the ticks for which it would listen for a leader, by
// handing it the leadership. Raft ignores that until it has applied its own membership,
// and again once it leads.
//
// One with a log to replay is left to its ticks: etcd compacts that log a moment before
// it tells raft what it has applied, and an election in between panics.
func awaitReady(ctx context.Context, server *etcdserver.EtcdServer, first bool) error {
	var campaign <-chan time.Time
	if first {
		campaign = time.Tick(campaignPause)
	}
	for self := uint64(server.MemberID()); ; {
		select {
		case <-server.ReadyNotify():
			return nil
		case <-server.StopNotify():
			return errors.New("it stopped before it was ready")
		case <-ctx.Done():
			return ctx.Err()
		case <-campaign:
			// It fails only for the reasons above.
			_ = server.Process(ctx, &raftpb.Message{Type: raftpb.MsgTimeoutNow.Enum(), From: &self, To: &self})
		}
	}
}

func embeddedConfig(dir string, log *slog.Logger) *embed.Config {
	cfg := embed.NewConfig()
	cfg.Dir = dir
	cfg.ListenPeerUrls, cfg.ListenClientUrls = nil, nil
	// After a restart a lone member sits out up to five ticks before it leads. A shorter
	// tick starts it sooner, and wakes an idle process more often.
	cfg.TickMs, cfg.ElectionMs = 100, 500
	// A write is durable once it is in the log, before the database has it.
	cfg.BackendBatchInterval = time.Second
	// There is no follower to keep raft entries for, and few make a quick replay.
	cfg.SnapshotCount, cfg.SnapshotCatchUpEntries = 1000, 10
	cfg.MaxSnapFiles, cfg.MaxWalFiles = 2, 2
	// Past a quota etcd refuses even a topic's deletion until an operator disarms
	// its alarm, and this one has no port for that.
	cfg.QuotaBackendBytes = noQuota

	encoder := zapcore.NewConsoleEncoder(zapcore.EncoderConfig{MessageKey: "message", ConsoleSeparator: " "})
	core := zapcore.NewCore(encoder, zapcore.AddSync(errorLog{log}), zapcore.ErrorLevel)
	cfg.ZapLoggerBuilder = embed.NewZapLoggerBuilder(zap.New(core))
	return cfg
}

// errorLog passes etcd's log lines on to the broker's log.
type errorLog struct{ log *slog.Logger }

func (l errorLog) Write(line []byte) (int, error) {
	level := slog.LevelError
	// A first start looks for the term before its first commit, and again after.
	if bytes.Contains(line, []byte("missing term information")) {
		level = slog.LevelDebug
	}
	l.log.Log(context.Background(), level, "embedded etcd: "+string(bytes.TrimSpace(line)))
	return len(line), nil
}

// prepareDir reports whether this is etcd's first start in dir, and if so
// clears away what an earlier attempt left.
func prepareDir(dir string) (first bool, err error) {
	member, unfinished := filepath.Join(dir, "member"), filepath.Join(dir, unfinishedName)
	if _, err := os.Stat(unfinished); err == nil {
		return true, os.RemoveAll(member)
	}
	if _, err := os.Stat(member); !errors.Is(err, fs.ErrNotExist) {
		return false, err
	}
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return true, err
	}
	if err := os.WriteFile(unfinished, nil, 0o600); err != nil {
		return true, err
	}
	return true, syncDirs(dir, filepath.Dir(dir))
}

func finishDir(dir string) error {
	member := filepath.Join(dir, "member")
	if err := syncDirs(filepath.Join(member, "snap"), member, dir); err != nil {
		return err
	}
	if err := os.Remove(filepath.Join(dir, unfinishedName)); err != nil {
		return err
	}
	return syncDirs(dir)
}

func syncDirs(dirs ...string) error {
	for _, dir := range dirs {
		f, err := os.Open(dir)
		if err != nil {
			return err
		}
		if err := errors.Join(f.Sync(), f.Close()); err != nil {
			return err
		}
	}
	return nil
}
