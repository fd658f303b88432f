package server

import "golang.org/x/sys/unix"

// Descriptors is how many of the process's file descriptors may go to sockets that
// others open, so that no number of them keeps the logs from their files.
type Descriptors struct {
	// Connections have a place, and those in the Lobby wait for one. As many again
	// may be logging in while every place is taken.
	Connections, Lobby int
	HTTP               int
}

// ShareDescriptors divides what ulimit -n leaves once the logs have taken theirs.
func ShareDescriptors(logs int) (Descriptors, error) {
	var files unix.Rlimit
	if err := unix.Getrlimit(unix.RLIMIT_NOFILE, &files); err != nil {
		return Descriptors{}, err
	}
	left := int(min(files.Cur, 1<<30)) - logs
	// Most of the reserve is for etcd, the store, other brokers, and the files that are
	// open for a moment.
	reserve := max(min(left/2, 1024), left/16)
	few := min(max(reserve/8, 1), 128)
	return Descriptors{Connections: max(left-reserve, 1), Lobby: few, HTTP: few}, nil
}
