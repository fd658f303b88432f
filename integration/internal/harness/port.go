package harness

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
)

// Ports lie below the kernel's ephemeral range, or a client's outgoing
// connection could take the port of a server that is restarting.
const firstPort, lastPort = 20000, 32767

// FreeAddr returns a loopback address that is the test's own until it ends.
func FreeAddr(t T) string {
	t.Helper()
	addr, release, err := reserveAddr()
	must(t, "reserve a port", err)
	t.Cleanup(release)
	return addr
}

// reserveAddr claims a TCP port by holding the UDP port of the same number.
// That excludes other tests and test processes even while no server listens,
// and the kernel frees it if this process dies.
func reserveAddr() (addr string, release func(), err error) {
	for range 1000 {
		addr := fmt.Sprintf("127.0.0.1:%d", firstPort+rand.IntN(lastPort-firstPort+1))
		claim, err := net.ListenPacket("udp", addr)
		if err != nil {
			continue
		}
		listener, err := net.Listen("tcp", addr)
		if err != nil {
			claim.Close()
			continue
		}
		listener.Close()
		return addr, func() { claim.Close() }, nil
	}
	return "", nil, errors.New("no loopback port is free")
}
