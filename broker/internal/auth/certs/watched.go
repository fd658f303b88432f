package certs

import (
	"crypto/sha256"
	"fmt"
	"io"
	"log/slog"
	"os"
)

// maxFileBytes is many times a bundle of all public authorities.
const maxFileBytes = 4 << 20

// watched is a value that a file is parsed to. It goes by the content, since a mounted
// secret is replaced through links, and a copy may keep its times.
type watched[T any] struct {
	value *T
	fault string // why the file's content is not in use; empty if it is

	// These are zero if the value came from no file.
	setting, path string
	parse         func([]byte) (*T, error)
	vet           func(*T) error // a further demand on a replacement; may be nil
	sum           [sha256.Size]byte
	logger        *slog.Logger
}

func watch[T any](setting, path string, parse func([]byte) (*T, error), logger *slog.Logger) (watched[T], error) {
	w := watched[T]{setting: setting, path: path, parse: parse, logger: logger}
	if _, err := w.load(); err != nil {
		return w, fmt.Errorf("%s=%s: %w", setting, path, err)
	}
	return w, nil
}

// reload keeps the old value if the file has no good one, and says so once.
func (w *watched[T]) reload() {
	if w.path == "" {
		return
	}
	changed, err := w.load()
	if err != nil {
		if err.Error() != w.fault {
			w.logger.Warn("a TLS file cannot be used, so what it held before stays in force", "setting", w.setting, "file", w.path, "error", err)
		}
		w.fault = err.Error()
		return
	}
	if changed || w.fault != "" {
		w.logger.Info("reloaded a TLS file", "setting", w.setting, "file", w.path)
	}
	w.fault = ""
}

func (w *watched[T]) load() (changed bool, err error) {
	content, err := readFile(w.path)
	if err != nil {
		return false, err
	}
	sum := sha256.Sum256(content)
	if sum == w.sum {
		return false, nil
	}
	value, err := w.parse(content)
	if err == nil && w.vet != nil {
		err = w.vet(value)
	}
	if err != nil {
		return false, err
	}
	w.value, w.sum = value, sum
	return true, nil
}

func readFile(path string) ([]byte, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	content, err := io.ReadAll(io.LimitReader(f, maxFileBytes+1))
	if len(content) > maxFileBytes {
		return nil, fmt.Errorf("it is larger than %d MiB", maxFileBytes>>20)
	}
	return content, err
}
