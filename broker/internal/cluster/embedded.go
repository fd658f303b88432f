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

	"go.etcd.io/etcd/server/v3/embed"
	"go.etcd.io/etcd/server/v3/etcdserver/api/v3client"
	"go.etcd.io/etcd/server/v3/storage/wal"
	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"
)

// unfinishedName is a file that exists from before etcd first writes to its
// directory until it has first been ready. etcd cannot always resume a first
// start that was killed, and until then it holds nothing of ours.
const unfinishedName = "unfinished"

func init() {
	// etcd allocates two such files ahead, by default 128 MB of the log dir's disk.
	wal.SegmentSizeBytes = 4 << 20
}

func startEmbedded(ctx context.Context, dir string, log *slog.Logger) (*etcd, error) {
	name := "the embedded etcd in " + dir
	server, err := runServer(ctx, dir, log)
	if err != nil {
		return nil, fmt.Errorf("start %s: %w", name, err)
	}
	client := v3client.New(server.Server)
	return &etcd{Client: client, name: name, close: func() error {
		_ = client.Close() // with no connection to close, it always reports "canceled"
		server.Close()
		return nil
	}}, nil
}

func runServer(ctx context.Context, dir string, log *slog.Logger) (*embed.Etcd, error) {
	first, err := prepareDir(dir)
	if err != nil {
		return nil, err
	}
	server, err := embed.StartEtcd(embeddedConfig(dir, log))
	if err != nil {
		return nil, err
	}
	select {
	case <-server.Server.ReadyNotify():
	case <-server.Server.StopNotify():
		err = errors.New("it stopped before it was ready")
	case <-ctx.Done():
		err = ctx.Err()
	}
	if err == nil && first {
		server.Server.Backend().ForceCommit()
		err = finishDir(dir)
	}
	if err != nil {
		server.Server.HardStop() // Close alone would wait for it to be ready
		server.Close()
		return nil, err
	}
	return server, nil
}

func embeddedConfig(dir string, log *slog.Logger) *embed.Config {
	cfg := embed.NewConfig()
	cfg.Dir = dir
	cfg.ListenPeerUrls, cfg.ListenClientUrls = nil, nil
	// A lone member still sits out an election timeout before it leads. A
	// shorter tick starts it sooner, and wakes an idle process more often.
	cfg.TickMs, cfg.ElectionMs = 20, 100
	// There is no follower to keep raft entries for, and few make a quick replay.
	cfg.SnapshotCount, cfg.SnapshotCatchUpEntries = 1000, 10
	cfg.MaxSnapFiles, cfg.MaxWalFiles = 2, 2
	cfg.AutoCompactionMode, cfg.AutoCompactionRetention = embed.CompactorModePeriodic, "1m"

	encoder := zapcore.NewConsoleEncoder(zapcore.EncoderConfig{MessageKey: "message", ConsoleSeparator: " "})
	core := zapcore.NewCore(encoder, zapcore.AddSync(errorLog{log}), zapcore.ErrorLevel)
	cfg.ZapLoggerBuilder = embed.NewZapLoggerBuilder(zap.New(core))
	return cfg
}

// errorLog passes etcd's log lines on to the broker's log.
type errorLog struct{ log *slog.Logger }

func (l errorLog) Write(line []byte) (int, error) {
	l.log.Error("embedded etcd: " + string(bytes.TrimSpace(line)))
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
