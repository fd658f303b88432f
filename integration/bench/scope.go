package main

import (
	"context"
	"fmt"
	"io"
	"os"
	"sync/atomic"
)

// A scope is the harness.T of a program: it owns what was started within it. As
// in a test, Fatalf is for the goroutine that runs the scope. The first failure
// ends the whole run.
type scope struct {
	ctx      context.Context
	cancel   context.CancelFunc
	dir      string
	log      io.Writer
	failed   *atomic.Bool // shared by all scopes of a run
	cleanups []func()
}

// abort is the panic by which Fatalf leaves a scope.
type abort struct{}

func newScope(ctx context.Context, dir string, log io.Writer) *scope {
	ctx, cancel := context.WithCancel(ctx)
	return &scope{ctx: ctx, cancel: cancel, dir: dir, log: log, failed: new(atomic.Bool)}
}

// do runs f and then the scope's cleanups, however f ends.
func (t *scope) do(f func(*scope)) {
	defer func() {
		t.cancel()
		for len(t.cleanups) > 0 {
			last := t.cleanups[len(t.cleanups)-1]
			t.cleanups = t.cleanups[:len(t.cleanups)-1]
			untilAborted(last)
		}
	}()
	untilAborted(func() { f(t) })
}

// within runs f in a scope of its own, and returns only if nothing failed.
func (t *scope) within(f func(*scope)) {
	t.must("interrupted", context.Cause(t.ctx))
	inner := newScope(t.ctx, t.dir, t.log)
	inner.failed = t.failed
	inner.do(f)
	if t.Failed() {
		panic(abort{})
	}
}

func untilAborted(f func()) {
	defer func() {
		if p := recover(); p != nil && p != (abort{}) {
			panic(p)
		}
	}()
	f()
}

func (t *scope) must(what string, err error) {
	if err != nil {
		t.Fatalf("%s: %v", what, err)
	}
}

func (t *scope) Helper()                  {}
func (t *scope) Context() context.Context { return t.ctx }
func (t *scope) Cleanup(f func())         { t.cleanups = append(t.cleanups, f) }
func (t *scope) Failed() bool             { return t.failed.Load() }

func (t *scope) TempDir() string {
	dir, err := os.MkdirTemp(t.dir, "firn-bench-")
	t.must("make a directory", err)
	t.Cleanup(func() { t.must("clean up", os.RemoveAll(dir)) })
	return dir
}

func (t *scope) Logf(format string, args ...any) { fmt.Fprintf(t.log, format+"\n", args...) }

func (t *scope) Errorf(format string, args ...any) {
	t.failed.Store(true)
	t.Logf("FAILED: "+format, args...)
}

func (t *scope) Fatalf(format string, args ...any) {
	t.Errorf(format, args...)
	panic(abort{})
}

// Skipf fails, since a comparison that lacks a tool is none.
func (t *scope) Skipf(format string, args ...any) {
	t.Fatalf(format+" (run `make tools`)", args...)
}
