package harness

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"runtime/debug"
	"slices"
	"strings"
	"sync"
	"syscall"
)

// Binary returns the path of the firn binary, built on first use, with the
// race detector if this program has it. FIRN_TEST_BINARY names another.
func Binary(t T) string {
	t.Helper()
	if path := os.Getenv("FIRN_TEST_BINARY"); path != "" {
		return path
	}
	path, err := buildFirn()
	must(t, "build firn", err)
	return path
}

// EtcdBinary returns the path of an etcd, built on first use and never with the
// race detector.
func EtcdBinary(t T) string {
	t.Helper()
	path, err := buildEtcd()
	must(t, "build etcd", err)
	return path
}

// Race reports whether this program, and so the broker, has the race detector,
// which multiplies memory use.
func Race() bool {
	info, ok := debug.ReadBuildInfo()
	return ok && slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"})
}

var (
	buildFirn = sync.OnceValues(func() (string, error) { return build("./cmd/firn", Race()) })
	buildEtcd = sync.OnceValues(func() (string, error) { return build("./integration/internal/etcd", false) })
)

// build builds into one place for all test processes, in turn, so that all
// but the first find the binary up to date.
func build(command string, race bool) (string, error) {
	root, err := moduleRoot()
	if err != nil {
		return "", err
	}
	if err := dependOnSources(root); err != nil {
		return "", err
	}
	dir, cgo := filepath.Join(root, ".build", "plain"), "CGO_ENABLED=0"
	if race {
		dir, cgo = filepath.Join(root, ".build", "race"), "CGO_ENABLED=1"
	}
	lock, err := lockDir(dir)
	if err != nil {
		return "", err
	}
	defer lock.Close()

	path := filepath.Join(dir, filepath.Base(command))
	cmd := exec.Command("go", "build", "-buildvcs=false", fmt.Sprint("-race=", race), "-o", path, command)
	cmd.Dir, cmd.Env = root, append(os.Environ(), cgo)
	if out, err := cmd.CombinedOutput(); err != nil {
		return "", fmt.Errorf("%w\n%s", err, out)
	}
	return pin(path)
}

func lockDir(dir string) (*os.File, error) {
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return nil, err
	}
	f, err := os.Open(dir)
	if err != nil {
		return nil, err
	}
	if err := syscall.Flock(int(f.Fd()), syscall.LOCK_EX); err != nil {
		f.Close()
		return nil, err
	}
	return f, nil
}

// pin gives the binary a name of this process's own, so that a later build
// does not change the broker between a test's restarts.
func pin(path string) (string, error) {
	dir, err := os.MkdirTemp(filepath.Dir(path), "run-")
	if err != nil {
		return "", err
	}
	atClose(func() { os.RemoveAll(dir) })
	pinned := filepath.Join(dir, filepath.Base(path))
	return pinned, os.Link(path, pinned)
}

// dependOnSources reads the module's directories. go test caches a result
// until something that the test imported or read changes, and it cannot see
// what a child compiled.
func dependOnSources(root string) error {
	return filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() && path != root && strings.HasPrefix(entry.Name(), ".") {
			return fs.SkipDir
		}
		if errors.Is(err, fs.ErrNotExist) {
			return nil
		}
		return err
	})
}

var moduleRoot = sync.OnceValues(func() (string, error) {
	dir, err := os.Getwd()
	for ; err == nil; dir = filepath.Dir(dir) {
		if _, err := os.Stat(filepath.Join(dir, "go.mod")); err == nil {
			return dir, nil
		}
		if dir == filepath.Dir(dir) {
			return "", errors.New("the working directory is outside the module")
		}
	}
	return "", err
})
