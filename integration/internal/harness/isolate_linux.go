package harness

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"testing"

	"golang.org/x/sys/unix"
)

// isolatedMarker is set in the process that runs a test inside its namespaces.
const isolatedMarker = "FIRN_TEST_ISOLATED"

// InOwnNetwork runs a top-level test in a new network namespace, where every port
// is free and nobody else's server can be reached.
func InOwnNetwork(t *testing.T, test func()) {
	t.Helper()
	isolate(t, []string{"--net"}, []string{"true"}, func() {
		must(t, "bring the loopback interface up", raiseLoopback())
		test()
	})
}

// InOwnMounts runs a top-level test in a new mount namespace, where it may call
// SmallDisk. Its mounts go with it, however it ends.
func InOwnMounts(t *testing.T, test func()) {
	t.Helper()
	isolate(t, []string{"--mount"}, []string{"mount", "-t", "tmpfs", "probe", t.TempDir()}, test)
}

// EnterOwnMounts puts all of a package's tests under InOwnMounts, with their output
// as it comes. TestMain calls it first. If it returns outside, SmallDisk skips.
func EnterOwnMounts() {
	unshare := []string{"unshare", "--mount", "--map-root-user"}
	probe := Command(unshare[0], append(unshare[1:], "mount", "-t", "tmpfs", "probe", os.TempDir())...)
	if os.Getenv(isolatedMarker) == "" && probe.Run() == nil {
		_ = unix.Exec(probe.Path, append(unshare, os.Args...), append(os.Environ(), isolatedMarker+"=1"))
	}
}

// isolate runs this test again in a process of its own, and calls test there. It
// skips the test if the probe, a command, fails in such namespaces.
func isolate(t *testing.T, namespaces, probe []string, test func()) {
	t.Helper()
	if os.Getenv(isolatedMarker) != "" {
		test()
		return
	}
	namespaces = append(namespaces, "--map-root-user")
	if out, err := Command("unshare", append(namespaces, probe...)...).CombinedOutput(); err != nil {
		Missing(t, "user namespaces", fmt.Errorf("%w: %s", err, out))
	}
	self, err := os.Executable()
	must(t, "find the test binary", err)
	cmd := Command("unshare", append(namespaces, self, "-test.v", "-test.run=^"+t.Name()+"$")...)
	// A skip in there would pass unseen, so callers look for their tools first.
	cmd.Env = append(cmd.Env, isolatedMarker+"=1", "FIRN_TEST_NO_SKIP=1",
		"FIRN_TEST_BINARY="+Binary(t), "FIRN_TEST_FULL="+os.Getenv("FIRN_TEST_FULL"))
	out, err := cmd.CombinedOutput()
	if err != nil || !strings.Contains(string(out), "--- PASS: "+t.Name()+" ") {
		// The bar keeps the inner run's verdicts from being read as this run's.
		t.Errorf("in its namespaces (%v):%s", err, strings.ReplaceAll("\n"+string(out), "\n", "\n| "))
	}
}

func raiseLoopback() error {
	socket, err := unix.Socket(unix.AF_INET, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return err
	}
	defer unix.Close(socket)
	request, err := unix.NewIfreq("lo")
	if err != nil {
		return err
	}
	request.SetUint16(unix.IFF_UP)
	return unix.IoctlIfreq(socket, unix.SIOCSIFFLAGS, request)
}

// Disk is a file system of a test's own.
type Disk struct {
	Dir string

	t T
}

// SmallDisk mounts an empty file system of the given size, under InOwnMounts.
func SmallDisk(t T, bytes int64) Disk {
	t.Helper()
	if os.Getenv(isolatedMarker) == "" {
		Missing(t, "user namespaces", errors.New("a small disk is made under InOwnMounts"))
	}
	dir := t.TempDir()
	must(t, "mount a tmpfs", unix.Mount("firn-test", dir, "tmpfs", 0, fmt.Sprint("size=", bytes)))
	t.Cleanup(func() { must(t, "unmount the tmpfs", unix.Unmount(dir, unix.MNT_DETACH)) })
	return Disk{dir, t}
}

// Free returns how many bytes are left, by the kernel's word.
func (d Disk) Free() int64 {
	d.t.Helper()
	var stat unix.Statfs_t
	must(d.t, "examine "+d.Dir, unix.Statfs(d.Dir, &stat))
	return int64(stat.Bavail) * stat.Bsize
}
