//go:build !linux

package protocol

// setCork does nothing here. The nearest thing, TCP_NOPUSH, does not reliably send what it held
// when it is cleared, and a late end of a response costs more than a small packet before a range.
func setCork(int, bool) {}
