package harness

import (
	"errors"
	"slices"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

type history = []*kgo.Record

// acknowledged returns a ledger, and the log of a faithful broker that has
// acknowledged five records.
func acknowledged() (*Ledger, history) {
	ledger := NewLedger("orders", 1)
	var log history
	for offset := range int64(5) {
		r := ledger.Next(0, 100)
		r.Offset = offset
		ledger.Settle(r, nil)
		log = append(log, r)
	}
	return ledger, log
}

// renumbered gives records consecutive offsets, so that only their contents
// can give a fault away.
func renumbered(log history) history {
	for i, r := range log {
		moved := *r
		moved.Offset = int64(i)
		log[i] = &moved
	}
	return log
}

func audit(ledger *Ledger, from int64, log history) error {
	a := ledger.Audit(Offsets{0: from})
	for _, r := range log {
		a.Observe(r)
	}
	return a.Err()
}

func TestAuditFindsEveryKindOfDamage(t *testing.T) {
	for name, c := range map[string]struct {
		damage func(history) history
		want   error
	}{
		"none":        {func(h history) history { return h }, nil},
		"lost tail":   {func(h history) history { return h[:4] }, errLost},
		"lost middle": {func(h history) history { return renumbered(slices.Delete(h, 2, 3)) }, errLost},
		"lost all":    {func(history) history { return nil }, errLost},
		"repeat":      {func(h history) history { return renumbered(append(h, h[4])) }, errRepeated},
		"swap":        {func(h history) history { h[1], h[2] = h[2], h[1]; return renumbered(h) }, errReordered},
		"value":       {func(h history) history { h[3].Value[50] ^= 1; return h }, errChanged},
		"header":      {func(h history) history { h[0].Headers = nil; return h }, errChanged},
		"timestamp":   {func(h history) history { h[3].Timestamp = time.Unix(1, 0); return h }, errChanged},
		"key":         {func(h history) history { h[3].Key = []byte("99"); return h }, errForeign},
		"hole":        {func(h history) history { h[4].Offset++; return h }, errGap},
		"offset":      {func(h history) history { h[4].Offset++; return h }, errMoved},
	} {
		t.Run(name, func(t *testing.T) {
			ledger, log := acknowledged()
			if err := audit(ledger, 0, c.damage(log)); !errors.Is(err, c.want) {
				t.Errorf("the audit found %v, want %v", err, c.want)
			}
		})
	}
}

func TestUnacknowledgedRecordMayAppearOnceOrNever(t *testing.T) {
	ledger, log := acknowledged()
	doubtful := ledger.Next(0, 100)
	ledger.Settle(doubtful, errors.New("timed out"))
	for copies, want := range []error{nil, nil, errRepeated} {
		read := renumbered(slices.Concat(log, slices.Repeat(history{doubtful}, copies)))
		if err := audit(ledger, 0, read); !errors.Is(err, want) {
			t.Errorf("with %d copies the audit found %v, want %v", copies, err, want)
		}
	}
}

func TestAuditExcusesOnlyWhatLiesBelowItsStart(t *testing.T) {
	ledger, log := acknowledged()
	if err := audit(ledger, 2, log[2:]); err != nil {
		t.Errorf("the audit found %v in a whole suffix", err)
	}
	if err := audit(ledger, 2, log[3:]); !errors.Is(err, errLost) {
		t.Errorf("the audit found %v, want %v", err, errLost)
	}
}
