package cli

import (
	"context"
	"fmt"
	"io"
	"log/slog"

	"google.golang.org/grpc/grpclog"

	"github.com/firn/firn/broker/internal/config"
)

func newLogger(out io.Writer, logging config.Logging) *slog.Logger {
	options := &slog.HandlerOptions{Level: logging.Level}
	if !logging.JSON {
		return slog.New(slog.NewTextHandler(out, options))
	}
	options.ReplaceAttr = spellOut
	return slog.New(slog.NewJSONHandler(out, options))
}

// spellOut keeps JSON from showing a duration as nanoseconds, or an address by its fields.
func spellOut(_ []string, a slog.Attr) slog.Attr {
	if named, ok := a.Value.Any().(fmt.Stringer); ok && a.Value.Kind() != slog.KindTime {
		return slog.String(a.Key, named.String())
	}
	return a
}

// adoptLibraryLogs takes over the process's own loggers, which would write their
// own forms to standard error: that of package log, which net/http uses, and gRPC's.
func adoptLibraryLogs(logger *slog.Logger) {
	slog.SetDefault(logger)
	slog.SetLogLoggerLevel(slog.LevelWarn)

	at := func(level slog.Level) io.Writer {
		if !logger.Enabled(context.Background(), level) {
			return io.Discard // gRPC then formats nothing
		}
		return slog.NewLogLogger(logger.With("library", "grpc").Handler(), level).Writer()
	}
	// Its warnings are of failed dials, and the broker reports an outage of etcd itself.
	grpclog.SetLoggerV2(grpclog.NewLoggerV2(at(slog.LevelDebug), io.Discard, at(slog.LevelError)))
}
