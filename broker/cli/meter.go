package cli

import (
	"context"
	"fmt"
	"io"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"
)

const (
	// meterDelay keeps short work from flickering.
	meterDelay    = time.Second
	meterInterval = 250 * time.Millisecond
)

// isTerminal takes nil for a stream that is no file.
func isTerminal(file *os.File) bool { return columns(file) > 0 }

// columns returns the width of a terminal, and 0 for anything else.
func columns(file *os.File) int {
	size, err := unix.IoctlGetWinsize(int(file.Fd()), unix.TIOCGWINSZ)
	switch {
	case err != nil:
		return 0
	case size.Col == 0: // nobody has told it
		return 80
	}
	return int(size.Col)
}

// showProgress keeps a line of ASCII up to date below the command's notes, until
// stop erases it. It does nothing unless they go to a terminal.
func (c *client) showProgress(line func(elapsed time.Duration) string) (stop func(), shown bool) {
	terminal, _ := c.log.(*os.File)
	if !isTerminal(terminal) {
		return func() {}, false
	}
	m := startMeter(terminal, func() int { return columns(terminal) }, line)
	c.log = m
	return func() {
		m.stop()
		c.log = terminal
	}, true
}

// meter is a terminal whose last line tells of progress.
type meter struct {
	cancel  func()
	drawing sync.WaitGroup

	mu       sync.Mutex
	terminal io.Writer
	drawn    int // the length of the line that is showing
}

func startMeter(terminal io.Writer, width func() int, line func(elapsed time.Duration) string) *meter {
	ctx, cancel := context.WithCancel(context.Background())
	m, began := &meter{cancel: cancel, terminal: terminal}, time.Now()
	m.drawing.Go(func() {
		for pause := meterDelay; sleep(ctx, pause) == nil; pause = meterInterval {
			text := line(time.Since(began))
			m.draw(text[:min(len(text), width()-1)]) // a line that wraps cannot be redrawn
		}
	})
	return m
}

func (m *meter) draw(text string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	fmt.Fprintf(m.terminal, "\r%-*s", m.drawn, text)
	m.drawn = len(text)
}

// Write puts whole lines where the progress was, which is drawn again below them.
func (m *meter) Write(lines []byte) (int, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.drawn > 0 {
		fmt.Fprintf(m.terminal, "\r%s\r", strings.Repeat(" ", m.drawn))
		m.drawn = 0
	}
	return m.terminal.Write(lines)
}

func (m *meter) stop() {
	m.cancel()
	m.drawing.Wait()
	_, _ = m.Write(nil)
}

// throughput counts the records of a produce or a consume, for a meter.
type throughput struct {
	records, bytes atomic.Int64
	done, total    atomic.Int64 // in any one unit; total is 0 if the end is unknown
}

func (t *throughput) add(bytes int) {
	t.records.Add(1)
	t.bytes.Add(int64(bytes))
}

func (t *throughput) line(elapsed time.Duration) string {
	bytes := t.bytes.Load()
	line := fmt.Sprintf("%s, %s, %s/s", count(t.records.Load(), "record"), roughSize(bytes), roughSize(int64(float64(bytes)/elapsed.Seconds())))
	if total := t.total.Load(); total > 0 {
		return fmt.Sprintf("%d%%: %s", min(100, 100*t.done.Load()/total), line)
	}
	return line
}
