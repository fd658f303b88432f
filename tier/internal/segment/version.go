package segment

import (
	"errors"
	"fmt"
)

// ErrLaterFormat ends the errors of CheckVersion.
var ErrLaterFormat = errors.New("upgrade it")

// CheckVersion refuses a file or object that a later Firn wrote. The error is not a
// CorruptError, so nothing takes it for leave to rebuild, replace or drop what it names.
func CheckVersion(name string, found, known int) error {
	if found <= known {
		return nil
	}
	return fmt.Errorf("%s has format version %d, and this broker reads up to %d: %w", name, found, known, ErrLaterFormat)
}
