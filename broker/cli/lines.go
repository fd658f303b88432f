package cli

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"iter"
)

// lines splits an input at LF or CRLF.
type lines struct {
	in     io.Reader
	limit  int    // of a line's length in bytes, without its ending
	remedy string // for a line over the limit
	json   bool   // a line is longer than its record, so only one that cannot fit is refused
	err    error  // why all ended before the input did
}

// all yields each line in a slice of its own. It ends with ctx even while the
// input is silent.
func (l *lines) all(ctx context.Context) iter.Seq[[]byte] {
	return func(yield func([]byte) bool) {
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		scanned := make(chan []byte, 16)
		var scanErr error // written before scanned is closed

		// A read of standard input cannot be cancelled, so nothing waits for
		// this goroutine. It ends when its read does.
		go func() {
			defer close(scanned)
			scanErr = l.scan(ctx, scanned)
		}()

		for {
			select {
			case <-ctx.Done():
				l.err = ctx.Err()
				return
			case line, ok := <-scanned:
				if !ok {
					l.err = scanErr
					return
				}
				if !yield(line) {
					return
				}
			}
		}
	}
}

func (l *lines) scan(ctx context.Context, out chan<- []byte) error {
	scanner := bufio.NewScanner(l.in)
	longest := l.limit
	if l.json {
		longest = jsonExpansion*l.limit + jsonFraming
	}
	scanner.Buffer(make([]byte, 64<<10), longest+len("\r\n"))
	number := int64(1)
	for ; scanner.Scan(); number++ {
		if scanner.Err() != nil {
			break // what a failed read left behind is only a part of a line
		}
		if len(scanner.Bytes()) > longest {
			return l.tooLong(number)
		}
		select {
		case out <- bytes.Clone(scanner.Bytes()):
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	if errors.Is(scanner.Err(), bufio.ErrTooLong) {
		return l.tooLong(number)
	}
	return scanner.Err()
}

func (l *lines) tooLong(number int64) error {
	return fmt.Errorf("line %d is longer than the %d bytes that fit in a record of this topic; %s", number, l.limit, l.remedy)
}
