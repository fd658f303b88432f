package tier

import (
	"errors"

	"github.com/firn/firn/tier/internal/remote"
)

var (
	errNoCopy    = errors.New("this broker's disk has no copy of it")
	errReissuing = errors.New("the leader is writing another")
)

// mendObject replaces a lost object by one with the same records.
func (l *Log) mendObject(*remote.Finding) error {
	if !l.view().Leader {
		return errNotLeader
	}
	return errNoCopy
}
