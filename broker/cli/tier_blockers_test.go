package cli

import (
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/firn/firn/broker/internal/status"
)

func TestAnAbortIsAdvisedOnlyForATransactionThatHangs(t *testing.T) {
	b := blocker{partitionID{"orders", 2}, status.Transaction{ProducerID: 7, First: 40}, time.UnixMilli(100_000)}
	owner := func(state string, partition int32) owners {
		d := kadm.DescribedTransaction{TxnID: "app", State: state, StartTimestamp: 88_000, TimeoutMillis: 60_000}
		d.Topics.Add("orders", partition)
		return owners{7: d}
	}
	silence := errors.New("no answer")
	const abort = "; end it with 'kafka-transactions.sh --bootstrap-server host:1 abort --topic orders --partition 2 --start-offset 40'"
	for _, c := range []struct {
		known   owners
		failure error
		end     string
	}{
		{owner("Ongoing", 2), nil, `"app" (producer 7) at offset 40 ends; it has been open for 12s, and times out after 1m0s`},
		{owner("Ongoing", 2), silence, "times out after 1m0s"},
		{owner("PrepareCommit", 3), nil, "its markers are on their way"},
		{owner("Ongoing", 3), nil, "its coordinator has no transaction open there" + abort},
		{owner("CompleteCommit", 2), nil, "its coordinator has no transaction open there" + abort},
		{nil, nil, "of producer 7 at offset 40 ends, and no coordinator knows that producer" + abort},
		{nil, silence, "cannot tell whether a coordinator will end it: no answer"},
	} {
		if got := c.known.note(b, c.failure, "host:1"); !strings.HasSuffix(got, c.end) {
			t.Errorf("got %s\nwant it to end in %s", got, c.end)
		}
	}
}
