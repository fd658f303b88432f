package record

import (
	"errors"
	"fmt"

	"github.com/twmb/franz-go/pkg/kerr"
)

// maxFlaws keeps the answer to a batch of tiny bad records small.
const maxFlaws = 1000

// These mark the refusals by Rules.MaxDecompressedBytes and Rules.MaxRecordBytes.
var (
	ErrBatchExpands  = errors.New("the batch decompresses to too much")
	ErrRecordExpands = errors.New("a record decompresses to too much")
)

// oversize is a refusal that also carries one of those marks.
type oversize struct {
	error
	mark error
}

func (e oversize) Unwrap() []error { return []error{e.error, e.mark} }

// Rejection is the error for a batch that was refused because of some of its records.
type Rejection struct {
	// Flaws are the first such records, in order. There is at least one.
	Flaws []Flaw
}

// Flaw is what is wrong with one record of a batch.
type Flaw struct {
	Index int32
	Err   error
}

func (r *Rejection) Error() string {
	return fmt.Sprintf("record %d: %v", r.chief().Index, r.chief().Err)
}
func (r *Rejection) Unwrap() error { return r.chief().Err }

// chief is the flaw that gives the batch its error code. As in Kafka, a bad
// timestamp comes before anything else.
func (r *Rejection) chief() Flaw {
	for _, f := range r.Flaws {
		if errors.Is(f.Err, kerr.InvalidTimestamp) {
			return f
		}
	}
	return r.Flaws[0]
}
