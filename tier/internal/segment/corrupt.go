package segment

import "fmt"

// CorruptError says that stored bytes are not the ones that were written.
// Unlike a passing fault, it does not go away when the read is tried again.
type CorruptError struct {
	// Name is the path of a file or the key of an object.
	Name     string
	Position int64
	Err      error
}

func (e *CorruptError) Error() string {
	return fmt.Sprintf("%s is damaged at byte %d: %v", e.Name, e.Position, e.Err)
}

func (e *CorruptError) Unwrap() error { return e.Err }
