// Package harness runs the built broker, and the real programs around it, for
// black-box tests and benchmarks. Whatever it starts listens on loopback only
// and ends with the test that asked for it.
//
// A test package calls [Main] from its TestMain. Methods that take no error
// back fail the test, so they belong on the test's own goroutine.
package harness

import (
	"context"
	"maps"
	"os"
	"sync"
	"testing"
	"time"
)

// T is the part of testing.TB that the harness uses. A program that is not a
// test can supply its own.
type T interface {
	Helper()
	Context() context.Context
	TempDir() string
	Cleanup(func())
	Failed() bool
	Logf(format string, args ...any)
	Errorf(format string, args ...any)
	Fatalf(format string, args ...any)
	Skipf(format string, args ...any)
}

// Patience bounds every wait. It is far above what anything takes on a busy
// machine: it turns a hang into a failure and says nothing about speed.
const Patience = 90 * time.Second

// Main runs a package's tests and then frees what they shared.
func Main(m *testing.M) {
	defer Close()
	m.Run()
}

// Close stops the shared servers and removes this process's scratch files.
func Close() {
	shared.Lock()
	defer shared.Unlock()
	for i := len(shared.cleanups) - 1; i >= 0; i-- {
		shared.cleanups[i]()
	}
	shared.cleanups = nil
}

// shared tracks what outlives single tests.
var shared struct {
	sync.Mutex
	cleanups []func()
}

func atClose(cleanup func()) {
	shared.Lock()
	defer shared.Unlock()
	shared.cleanups = append(shared.cleanups, cleanup)
}

// sharedDir makes a directory that lasts until Close.
func sharedDir() (string, error) {
	dir, err := os.MkdirTemp("", "firn-test-")
	if err == nil {
		atClose(func() { os.RemoveAll(dir) })
	}
	return dir, err
}

// sharedAddr reserves an address until Close.
func sharedAddr() (string, error) {
	addr, release, err := reserveAddr()
	if err == nil {
		atClose(release)
	}
	return addr, err
}

// Full reports whether tests should run at full size.
func Full() bool { return os.Getenv("FIRN_TEST_FULL") == "1" }

// OnlyFull skips a test that has no short form, unless tests run at full size.
func OnlyFull(t T) {
	t.Helper()
	if !Full() {
		t.Skipf("runs only at full size: set FIRN_TEST_FULL=1")
	}
}

// Size picks between the short form's and the full form's value.
func Size[V any](short, full V) V {
	if Full() {
		return full
	}
	return short
}

// Missing skips the test for want of something, such as "minio". Where skips
// are not allowed, it fails the test.
func Missing(t T, what string, cause error) {
	t.Helper()
	if os.Getenv("FIRN_TEST_NO_SKIP") == "1" {
		t.Fatalf("needs %s, and skips are not allowed: %v", what, cause)
	}
	t.Skipf("needs %s: %v", what, cause)
}

// Context returns a context for one step of a test. It ends after Patience.
func Context(t T) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), Patience)
	t.Cleanup(cancel)
	return ctx
}

// Eventually polls until check returns nil. If Patience runs out first, it
// fails the test with what was awaited and check's last objection.
func Eventually(t T, what string, check func() error) {
	t.Helper()
	deadline := time.Now().Add(Patience)
	for pause := time.Millisecond; ; pause = min(2*pause, 100*time.Millisecond) {
		err := check()
		if err == nil {
			return
		}
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting until %s: %v", what, err)
		}
		time.Sleep(pause)
	}
}

// Settings are a broker's or a topic's settings by name.
type Settings map[string]string

// With returns a copy of s with more laid over it, the last winning.
func (s Settings) With(more ...Settings) Settings {
	merged := Settings{}
	maps.Copy(merged, s)
	for _, m := range more {
		maps.Copy(merged, m)
	}
	return merged
}

func must(t T, what string, err error) {
	t.Helper()
	if err != nil {
		t.Fatalf("%s: %v", what, err)
	}
}
