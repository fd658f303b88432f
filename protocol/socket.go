package protocol

import (
	"errors"
	"fmt"
	"io"
	"net"
	"syscall"

	"golang.org/x/sys/unix"
)

// errNoSendfile says that this file cannot be sent by the kernel, but may still be copied.
var errNoSendfile = errors.New("sendfile is not supported")

// socket is the descriptor under a TCP connection. The standard library's own sendfile reads from
// a file's shared position, which concurrent fetches cannot use.
type socket struct {
	raw syscall.RawConn
}

func socketOf(conn net.Conn) *socket {
	tcp, ok := conn.(*net.TCPConn)
	if !ok {
		return nil
	}
	raw, err := tcp.SyscallConn()
	if err != nil {
		return nil
	}
	return &socket{raw: raw}
}

// sendFile sends the n bytes of file from pos on, under the connection's write deadline.
func (s *socket) sendFile(file syscall.Conn, pos int64, n int) (sent int, err error) {
	src, err := file.SyscallConn()
	if err != nil {
		return 0, errNoSendfile
	}
	var failed error
	err = s.raw.Write(func(dst uintptr) (done bool) {
		for sent < n && failed == nil {
			step, err := sendSome(dst, src, pos+int64(sent), n-sent)
			sent += step
			if errors.Is(err, unix.EAGAIN) {
				return false
			}
			failed = err
		}
		return true
	})
	if failed != nil {
		return sent, fmt.Errorf("send %d bytes of records at position %d: %w", n, pos, failed)
	}
	return sent, err
}

// sendSome makes one system call. On macOS it can both make progress and return EAGAIN.
func sendSome(dst uintptr, src syscall.RawConn, pos int64, n int) (sent int, err error) {
	// Control keeps the descriptor from being reused, and unlike Read lets other senders in.
	if closed := src.Control(func(fd uintptr) { sent, err = unix.Sendfile(int(dst), int(fd), &pos, n) }); closed != nil {
		return 0, closed
	}
	sent = max(sent, 0)
	switch {
	case errors.Is(err, unix.EINTR):
		return sent, nil
	case errors.Is(err, unix.EAGAIN):
		return sent, err
	case errors.Is(err, unix.EINVAL), errors.Is(err, errors.ErrUnsupported):
		return 0, errNoSendfile
	case err != nil:
		return 0, err
	case sent == 0:
		return 0, io.ErrUnexpectedEOF // the file was truncated
	default:
		return sent, nil
	}
}
