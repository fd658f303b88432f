//go:build linux

package torture

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/firn/firn/integration/internal/harness"
)

// intactReplicas is claimed from when a broker loses data until it is back in every ISR.
const intactReplicas = "the other replicas' data"

func (n *node) processName() string { return fmt.Sprint("the process of ", n.ID) }
func (n *node) diskName() string    { return fmt.Sprint("the disk of ", n.ID) }
func (n *node) ballast() string     { return filepath.Join(n.disk.Dir, "ballast") }

// mortal picks a broker whose process may be ended.
func (f *fault) mortal() *node {
	for {
		if n := f.victim(); n.ID != f.spared {
			return n
		}
	}
}

func (f *fault) kill() {
	victims := []*node{f.mortal()}
	if f.random.IntN(4) == 0 {
		victims = slices.DeleteFunc(slices.Clone(f.nodes), func(n *node) bool { return n.ID == f.spared })
	}
	var processes []string
	for _, n := range victims {
		processes = append(processes, n.processName())
	}
	f.claim(processes...)
	defer f.strand(victims[0])()
	f.logf("%v", victims)
	for _, n := range victims {
		n.Kill()
	}
	f.occurred(true)
	f.last()
	for _, n := range victims {
		n.Launch()
	}
}

func (f *fault) restart() {
	n := f.mortal()
	f.claim(n.processName())
	f.until(n.Ready)
	f.logf("%v", n)
	n.Process().Signal(syscall.SIGTERM)
	f.until(func() bool { return !n.Running() })
	if code := n.Wait().Code; code != 0 {
		f.t.Errorf("broker %d exited with %d on SIGTERM", n.ID, code)
	}
	f.occurred(true)
	n.Launch()
}

func (f *fault) freeze() {
	n := f.victim()
	f.claim(n.processName())
	defer f.strand(n)()
	f.logf("%v", n)
	n.Freeze()
	f.occurred(true)
	f.last()
	n.Thaw()
}

func (f *fault) wipe() {
	f.loseData(func(n *node) bool {
		n.WipeDisk()
		return true
	})
}

func (f *fault) cutPower() {
	f.loseData(func(n *node) bool {
		lost, err := dropUnsynced(f.random, n.LogDirs()[0])
		harness.Check(f.t, err)
		f.logf("%d bytes are gone", lost)
		return lost > 0
	})
}

func (f *fault) loseData(lose func(*node) (lost bool)) {
	n := f.mortal()
	f.claim(intactReplicas, n.processName(), n.diskName())
	heal := f.strand(n)
	f.logf("%v", n)
	n.Kill()
	f.occurred(lose(n))
	f.last()
	heal()
	n.Launch()
	f.release(n.processName())
	f.lifted = true
	// A new log dir needs some room to start.
	f.until(n.Ready)
	f.release(n.diskName())
	f.persist(func(ctx context.Context) error { return f.admin.inSync(ctx, n.ID) })
}

// fillDisk plays another program that takes all the room, or all but a little,
// and also what the broker then frees.
func (f *fault) fillDisk() {
	n, left := f.victim(), pick[int64](f.random, 0, 0, 64<<10, 3<<20)
	f.claim(n.diskName())
	f.logf("broker %d has %d bytes left", n.ID, left)
	ballast, err := os.Create(n.ballast())
	harness.Check(f.t, err)
	process := n.Process()
	logged, size, over := len(process.Stderr()), int64(0), f.deadline(longest/2, longest)
	f.until(func() bool {
		if more := n.disk.Free() - left; more > 0 && syscall.Fallocate(int(ballast.Fd()), 0, size, more) == nil {
			size += more
		}
		return over()
	})
	harness.Check(f.t, ballast.Close())
	harness.Check(f.t, os.Remove(ballast.Name()))
	complaints := process.Stderr()[logged:]
	f.occurred(strings.Contains(complaints, "the disk is full") || strings.Contains(complaints, syscall.ENOSPC.Error()))
}
