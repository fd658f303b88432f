package cluster

import (
	"context"
	"errors"
	"log/slog"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"go.etcd.io/etcd/api/v3/etcdserverpb"
	clientv3 "go.etcd.io/etcd/client/v3"
	"google.golang.org/grpc"
)

const (
	// slowCall is how long a call may take before the other members are asked,
	// and then how long the one in use has to answer before another replaces it.
	slowCall = 250 * time.Millisecond
	// pollTimeout bounds one round of asking them.
	pollTimeout = time.Second
)

// router sends every call to one member of an external etcd, until that fails
// while another answers. etcd's own client takes the members in turn, and goes
// on calling a frozen one for longer than a lease lasts.
type router struct {
	links []*link
	key   string // one that this user may read
	log   *slog.Logger

	route     atomic.Pointer[route]
	choosing  sync.Mutex
	suspicion chan struct{}
}

// A route is a link while it is the one in use.
type route struct {
	*link
	ctx   context.Context // ends when another takes its place
	leave context.CancelFunc
}

func openExternal(cfg Config, log *slog.Logger) (*etcd, error) {
	r := &router{key: cfg.keyPrefix(), log: log, suspicion: make(chan struct{}, 1)}
	for _, endpoint := range cfg.Endpoints {
		l, err := dial(endpoint, cfg)
		if err != nil {
			return nil, errors.Join(err, r.hangUp())
		}
		r.links = append(r.links, l)
	}
	r.use(r.links[0])

	client := clientv3.NewCtxClient(context.Background())
	client.KV = clientv3.NewKVFromKVClient(etcdserverpb.NewKVClient(r), client)
	client.Lease = clientv3.NewLeaseFromLeaseClient(etcdserverpb.NewLeaseClient(r), client, callTimeout)
	client.Watcher = clientv3.NewWatchFromWatchClient(etcdserverpb.NewWatchClient(r), client)
	var monitor sync.WaitGroup
	if len(r.links) > 1 {
		monitor.Go(func() { r.monitor(client.Ctx()) })
	}
	return &etcd{
		Client: client,
		name:   "etcd at " + strings.Join(cfg.Endpoints, ","),
		router: r,
		spend:  func(_ int64, write func() error) error { return write() },
		close: func() error {
			_ = client.Close() // with no connection of its own, it always reports "canceled"
			monitor.Wait()
			return r.hangUp()
		},
	}, nil
}

func (r *router) hangUp() (err error) {
	for _, l := range r.links {
		err = errors.Join(err, l.conn.Close())
	}
	return err
}

func (r *router) use(l *link) {
	next := &route{link: l}
	next.ctx, next.leave = context.WithCancel(context.Background())
	if last := r.route.Swap(next); last != nil {
		last.leave()
	}
}

// suspect has the members polled. A nil router, of the embedded etcd, has none.
func (r *router) suspect() {
	if r == nil {
		return
	}
	select {
	case r.suspicion <- struct{}{}:
	default:
	}
}

func (r *router) monitor(ctx context.Context) {
	for {
		select {
		case <-r.suspicion:
		case <-ctx.Done():
			return
		}
		for answered := false; !answered && ctx.Err() == nil; sleep(ctx, slowCall/2) {
			round, cancel := context.WithTimeout(ctx, pollTimeout)
			answered = r.choose(round) == nil
			cancel()
		}
	}
}

// choose asks every member at once, and takes the first to answer unless the one
// in use is not far behind. Its error, if none answers, is a mistake if any was.
func (r *router) choose(ctx context.Context) (err error) {
	r.choosing.Lock()
	defer r.choosing.Unlock()
	var probes sync.WaitGroup
	defer probes.Wait()
	ctx, cancel := context.WithCancel(clientv3.WithRequireLeader(ctx))
	defer cancel()
	type answer struct {
		from *link
		err  error
	}
	answers := make(chan answer, len(r.links))
	for _, l := range r.links {
		probes.Go(func() { answers <- answer{l, l.probe(ctx, r.key)} })
	}

	inUse, failed := r.route.Load().link, false
	var first *link
	for range r.links {
		switch a := <-answers; {
		case a.err != nil:
			if err == nil || isMistake(a.err) {
				err = a.err
			}
			failed = failed || a.from == inUse
		case a.from == inUse:
			return nil
		case first == nil:
			first = a.from
			defer time.AfterFunc(slowCall, cancel).Stop()
		}
		if failed && first != nil {
			r.log.Info("etcd's member at " + inUse.address + " does not answer; using the one at " + first.address)
			r.use(first)
			return nil
		}
	}
	return err
}

// bind returns a context that also ends when the route does.
func (r *route) bind(ctx context.Context) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancel(ctx)
	unhook := context.AfterFunc(r.ctx, cancel)
	context.AfterFunc(ctx, func() { unhook() })
	return ctx, cancel
}

// blame spares the member an error that leaving it has caused.
func (r *route) blame(err error) error {
	if err != nil && r.ctx.Err() != nil {
		return errResend
	}
	return err
}

// Invoke implements [grpc.ClientConnInterface].
func (r *router) Invoke(ctx context.Context, method string, request, reply any, opts ...grpc.CallOption) error {
	route := r.route.Load()
	ctx, cancel := route.bind(ctx)
	defer cancel()
	return route.blame(route.send(ctx, func(ctx context.Context) error { return route.conn.Invoke(ctx, method, request, reply, opts...) }))
}

// NewStream implements [grpc.ClientConnInterface].
func (r *router) NewStream(ctx context.Context, desc *grpc.StreamDesc, method string, opts ...grpc.CallOption) (grpc.ClientStream, error) {
	s := &stream{route: r.route.Load()}
	ctx, s.cancel = s.route.bind(ctx)
	var err error
	if s.token, err = s.route.logIn(ctx); err == nil {
		s.ClientStream, err = s.route.conn.NewStream(withToken(ctx, s.token), desc, method, opts...)
	}
	if err != nil {
		return nil, s.end(err)
	}
	return s, nil
}

// stream is a watch, or one renewal of a lease.
type stream struct {
	grpc.ClientStream
	route  *route
	token  *string
	cancel context.CancelFunc
}

func (s *stream) RecvMsg(m any) error {
	if err := s.ClientStream.RecvMsg(m); err != nil {
		return s.end(err)
	}
	return nil
}

// end hides gRPC's status, on which etcd's client would open the stream again by
// itself. A watch must not resume on an etcd that has been restored meanwhile.
func (s *stream) end(err error) error {
	s.cancel()
	if err = s.route.blame(s.route.judge(err, s.token)); errors.Is(err, errResend) || isMistake(err) {
		return err
	}
	return errors.New(describe(err))
}
