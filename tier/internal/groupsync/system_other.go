//go:build !linux

package groupsync

import (
	"errors"
	"os"
)

type system struct{}

func (system) device(*os.File) (id uint64, ok bool) { return 0, false }
func (system) syncAll(*os.File) error               { return errors.ErrUnsupported }
func (system) check(f *os.File) error               { return f.Sync() }
