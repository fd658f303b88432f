package config

import (
	"log/slog"
	"os"
	"sync"
)

// Logging says how the firn command writes a broker's log.
type Logging struct {
	JSON  bool
	Level slog.Level
}

func (l *loader) buildLogging() {
	l.Logging.JSON = l.get("logging.format") == "json"
	_ = l.Logging.Level.UnmarshalText([]byte(l.get("logging.level"))) // The choices are slog's own names.
}

// peeked holds, by name, what PeekLogging read and no Load has taken yet.
var peeked sync.Map

// PeekLogging returns what the next Load will find of logging, even if that one
// fails. The two read the file only once between them, since it may be a pipe.
func PeekLogging(file string, environ, overrides []string) Logging {
	if data, err := os.ReadFile(file); err == nil {
		peeked.Store(file, data)
		defer peeked.Store(file, data)
	}
	b, _ := Review(file, environ, overrides)
	return b.Logging
}

func contents(file string) ([]byte, error) {
	if data, ok := peeked.LoadAndDelete(file); ok {
		return data.([]byte), nil
	}
	return os.ReadFile(file)
}
