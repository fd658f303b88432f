package tier

import (
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/twmb/franz-go/pkg/kerr"
	"golang.org/x/sys/unix"
)

// maxAllowance is how much is appended between two looks at a disk.
const maxAllowance = 1 << 20

// space keeps appends from using the last of a log directory's disk.
type space struct {
	// allowance is what may be appended before the next look.
	allowance atomic.Int64

	looking sync.Mutex
	refused atomic.Int64 // the size of the last batch, if it was refused
}

// Disk is the file system under a log directory.
type Disk struct {
	Path string
	// Device is the same for directories that share their space.
	Device      uint64
	Total, Free int64
	// Reserved is the part of Free that appends leave alone.
	Reserved int64
	// Full is set while appends are refused.
	Full bool
}

// Disks describes the log directories. One that cannot be examined is left out.
func (e *Engine) Disks() []Disk {
	var disks []Disk
	for _, d := range e.dirs {
		if usage, err := d.fs.Usage(d.path); err == nil {
			disks = append(disks, Disk{
				Path: d.path, Device: usage.Device, Total: usage.Total, Free: usage.Free, Reserved: e.cfg.MinFreeBytes,
				Full: e.refuses(d, usage.Free),
			})
		}
	}
	return disks
}

func (e *Engine) refuses(d *logDir, free int64) bool {
	return free-e.cfg.MinFreeBytes < d.refused.Load()
}

// full reports whether d is known to refuse appends.
func (e *Engine) full(d *logDir) bool {
	usage, err := d.fs.Usage(d.path)
	return err == nil && e.refuses(d, usage.Free)
}

// reserve admits an append to d, unless it would leave too little free.
func (e *Engine) reserve(d *logDir, bytes int64) error {
	if d.allowance.Add(-bytes) >= 0 {
		return nil
	}
	d.looking.Lock()
	defer d.looking.Unlock()
	d.allowance.Store(0)
	usage, err := d.fs.Usage(d.path)
	if err != nil {
		return err
	}
	if spare := usage.Free - e.cfg.MinFreeBytes - bytes; spare >= 0 {
		d.allowance.Store(min(spare, maxAllowance))
		// Small batches still fit where large ones have just been refused.
		if spare >= maxAllowance && d.refused.Swap(0) > 0 {
			e.logger.Info("the disk has room again", "dir", d.path)
		}
		return nil
	}
	if d.refused.Swap(bytes) == 0 {
		e.logger.Warn("the disk is full, and produce is refused until space is freed",
			"dir", d.path, "free", usage.Free, "log.dirs.min.free.bytes", e.cfg.MinFreeBytes)
	}
	return fmt.Errorf("the broker's disk has %d bytes free, and log.dirs.min.free.bytes is %d: %w",
		usage.Free, e.cfg.MinFreeBytes, kerr.KafkaStorageError)
}

// reserveHalf admits a write that may use half of the space that appends leave free,
// because on a full disk nothing else would make the log smaller.
func (l *Log) reserveHalf(bytes int64) error {
	usage, err := l.home.fs.Usage(l.home.path)
	if err == nil && usage.Free-bytes < l.engine.cfg.MinFreeBytes/2 {
		err = fmt.Errorf("it would leave less than half of log.dirs.min.free.bytes: %w", unix.ENOSPC)
	}
	return err
}
