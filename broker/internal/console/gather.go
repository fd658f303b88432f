package console

import (
	"context"
	"fmt"
	"net"
	"strconv"
	"sync"
	"time"

	"github.com/firn/firn/broker/internal/meta"
	"github.com/firn/firn/broker/internal/peer"
	"github.com/firn/firn/broker/internal/status"
)

// patience is how long all brokers together may take to answer.
const patience = 2 * time.Second

// gather asks every live broker for its report and its groups, all at once.
func (cfg Config) gather(ctx context.Context) *snapshot {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	im, self := cfg.Image(), cfg.Settings.NodeID
	f := findings{self: self, addresses: map[int32]string{}, retention: map[string]*retention{}}
	ids := []int32{self}
	for _, b := range im.Brokers() {
		if e, ok := b.Endpoints[cfg.Settings.Listeners[0].Name]; ok {
			f.addresses[b.ID] = net.JoinHostPort(e.Host, strconv.Itoa(int(e.Port)))
		}
		if b.Live && b.ID != self {
			ids = append(ids, b.ID)
		}
	}

	var asking sync.WaitGroup
	f.coordinators = make([]coordinator, len(ids))
	for i, id := range ids {
		c := &f.coordinators[i]
		c.id = id
		asking.Go(func() {
			if id == self {
				c.err = late(ctx, c.read(ctx, cfg.Groups))
			} else {
				c.err = cfg.call(ctx, im, id, func(conn *peer.Conn) error { return c.ask(ctx, conn) })
			}
		})
	}
	report := func(id int32) (status.Report, error) {
		if id == self {
			return cfg.Report(nil), nil
		}
		var resp status.Response
		if err := cfg.call(ctx, im, id, func(conn *peer.Conn) error { return conn.Do(ctx, new(status.Request), &resp) }); err != nil {
			return status.Report{}, err
		}
		if other := resp.Report.Cluster.ID; resp.ErrorCode == 0 && other != im.Cluster.ID {
			return status.Report{}, fmt.Errorf("a broker of cluster %s answers at its address; see advertised.listeners", other)
		}
		return resp.From(id)
	}
	f.survey.Ask(ids, report)
	f.survey.Complete(ids, report)
	asking.Wait()

	defaults := cfg.Settings.At(im)
	for _, t := range im.Topics() {
		f.retention[t.Name] = retentionOf(defaults.Topic(t.Config), t.Config)
	}
	return f.snapshot(time.Now())
}

// call is the console's one way to another broker. It keeps no connection, as it is
// seldom looked at.
func (cfg Config) call(ctx context.Context, im *meta.Image, id int32, use func(*peer.Conn) error) error {
	b := im.Broker(id)
	if b == nil {
		return fmt.Errorf("broker %d has not heard of it from etcd", cfg.Settings.NodeID)
	}
	conn, err := cfg.Peers.Dial(ctx, b)
	if err == nil {
		defer conn.Close()
		err = use(conn)
	}
	return late(ctx, err)
}

// late words an error that came of running out of patience.
func late(ctx context.Context, err error) error {
	if err != nil && ctx.Err() != nil {
		return fmt.Errorf("no answer in %s", patience)
	}
	return err
}
