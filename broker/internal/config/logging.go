package config

import (
	"log/slog"
	"os"
	"strings"
)

// Logging says how the firn command writes a broker's log.
type Logging struct {
	JSON  bool
	Level slog.Level
}

// LoadLogging returns the settings that are needed before a Load, to report its
// outcome. It leaves the faults to that Load, and a stream too.
func LoadLogging(file string, environ, overrides []string) Logging {
	if isStream(file) {
		file = ""
	}
	l := newLoader()
	l.gather(file, environ, overrides)
	l.parse()
	l.buildLogging(file)
	return l.Logging
}

// isStream reports whether reading a file may use it up. On macOS that goes for
// /dev/stdin even if a regular file is behind it.
func isStream(file string) bool {
	info, err := os.Stat(file)
	return err == nil && !info.Mode().IsRegular() || file == "/dev/stdin" || strings.HasPrefix(file, "/dev/fd/")
}

func (l *loader) buildLogging(file string) {
	const formatKey, levelKey = "logging.format", "logging.level"
	l.Logging.JSON = l.get(formatKey) == "json"
	_ = l.Logging.Level.UnmarshalText([]byte(l.get(levelKey))) // The choices are slog's own names.
	for _, key := range []string{formatKey, levelKey} {
		if l.isSet(key) && l.inputs[key].layer == fromFile && isStream(file) {
			l.warnf("%s has no effect, since the log begins before a pipe is read; set %s, or use --override", l.mention(key), envName(key))
		}
	}
}
