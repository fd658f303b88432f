package main

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"regexp"
	"runtime"
	"strconv"
	"time"

	"golang.org/x/sys/unix"
)

// settle gives a turn a level start: no writeback is owed, and the memory that
// the page cache will take has just been used. A virtual machine may give free
// pages back to its host, and touching those again would be most of a turn's cost.
func settle(dir string, scratchBytes int64) error {
	unix.Sync()
	f, err := os.CreateTemp(dir, "firn-bench-scratch-")
	if err != nil {
		return err
	}
	defer f.Close()
	if err := os.Remove(f.Name()); err != nil {
		return err
	}
	block := make([]byte, mib)
	for written := int64(0); written < scratchBytes && err == nil; written += mib {
		_, err = f.Write(block)
	}
	return err
}

// cpuTime returns the user and system time of all of a process's threads. It
// reads the process's CPU clock, since /proc counts only in steps of 10 ms.
func cpuTime(pid int) (time.Duration, error) {
	const scheduled = 2 // the kind of clock, in the id's low three bits
	var now unix.Timespec
	err := unix.ClockGettime(int32(^pid<<3|scheduled), &now)
	return time.Duration(now.Nano()), err
}

// demote has a process yield the cores to all others. Linux keeps a priority for each
// thread, which new ones inherit.
func demote(t *scope, pid int) {
	const lowest = 19
	threads, err := os.ReadDir(fmt.Sprintf("/proc/%d/task", pid))
	t.must("list threads", err)
	for _, thread := range threads {
		id, _ := strconv.Atoi(thread.Name())
		if err := unix.Setpriority(unix.PRIO_PROCESS, id, lowest); !errors.Is(err, unix.ESRCH) {
			t.must("lower a priority", err)
		}
	}
}

// The lines of /proc/PID/status for resident memory.
const (
	residentNow  = "VmRSS"
	residentPeak = "VmHWM"
)

// resident returns a process's resident memory in bytes, mapped files included.
func resident(t *scope, pid int, line string) int64 {
	return procBytes(t, fmt.Sprintf("/proc/%d/status", pid), line)
}

func procBytes(t *scope, path, name string) int64 {
	var kib int64
	_, err := fmt.Sscanf(procValue(t, path, name), "%d kB", &kib)
	t.must("read "+name+" in "+path, err)
	return kib << 10
}

// procValue returns what follows the first "name:" in a file, if anything does.
func procValue(t *scope, path, name string) string {
	text, err := os.ReadFile(path)
	t.must("read "+path, err)
	if match := regexp.MustCompile(`(?m)^` + name + `\s*:\s*(.*)`).FindSubmatch(text); match != nil {
		return string(match[1])
	}
	return ""
}

func describeMachine(t *scope) string {
	return strconv.Itoa(runtime.NumCPU()) + " cores of " + cmp.Or(procValue(t, "/proc/cpuinfo", "model name"), runtime.GOARCH) +
		fmt.Sprintf(" with %.0f GiB of memory", float64(procBytes(t, "/proc/meminfo", "MemTotal"))/gib)
}

func needSpace(dir string, bytes int64) error {
	var fs unix.Statfs_t
	if err := unix.Statfs(dir, &fs); err != nil {
		return fmt.Errorf("%s: %w", dir, err)
	}
	if free := float64(fs.Bavail) * float64(fs.Bsize); free < float64(bytes) {
		return fmt.Errorf("%s has %.1f GB free and a run needs %.1f; name another with -dir", dir, free/gb, float64(bytes)/gb)
	}
	return nil
}

// sleepUntil is for short waits. time.Sleep can wake a millisecond late, which
// would be most of a measured latency.
func sleepUntil(due time.Time) {
	for wait := time.Until(due); wait > 0; wait = time.Until(due) {
		timeout := unix.NsecToTimeval(wait.Nanoseconds())
		_, _ = unix.Select(0, nil, nil, nil, &timeout) // a signal only ends it early
	}
}
