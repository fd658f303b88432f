package protocol

import "golang.org/x/sys/unix"

// setCork is best effort: it changes how bytes are packed, not which are sent.
func setCork(fd int, on bool) {
	value := 0
	if on {
		value = 1
	}
	_ = unix.SetsockoptInt(fd, unix.IPPROTO_TCP, unix.TCP_CORK, value)
}
