package cluster

import (
	"context"
	"errors"
	"fmt"
	"math"
	"strings"
	"sync/atomic"
	"time"

	"go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/keepalive"
	"google.golang.org/grpc/metadata"
)

// errResend ends a call that only needs sending again: to another member, or
// with a new token.
var errResend = errors.New("the call was cut short")

// link is the connection to one member of an external etcd. It logs in only
// when it has no token that works; etcd's own client does for every renewal of
// the lease, which costs the server a password hash and a write each time.
type link struct {
	address            string // host:port
	secure             bool
	username, password string
	conn               *grpc.ClientConn

	turn  chan struct{}          // held while logging in
	token atomic.Pointer[string] // nil until logged in; empty if etcd has no users
}

func dial(endpoint string, cfg Config) (*link, error) {
	address, secure := strings.CutPrefix(strings.TrimPrefix(endpoint, "http://"), "https://")
	transport := insecure.NewCredentials()
	if secure {
		config, err := tlsConfig(cfg)
		if err != nil {
			return nil, err
		}
		transport = credentials.NewTLS(config)
	}
	// gRPC's own pauses between dials grow to two minutes.
	redial := backoff.DefaultConfig
	redial.BaseDelay, redial.MaxDelay = firstPause, longPause
	// With this scheme each dial resolves the name afresh.
	conn, err := grpc.NewClient("passthrough:///"+address,
		grpc.WithTransportCredentials(transport),
		grpc.WithConnectParams(grpc.ConnectParams{Backoff: redial, MinConnectTimeout: callTimeout}),
		grpc.WithKeepaliveParams(keepalive.ClientParameters{Time: 10 * time.Second, Timeout: callTimeout}),
		grpc.WithDefaultCallOptions(grpc.MaxCallRecvMsgSize(math.MaxInt32)))
	if err != nil {
		return nil, fmt.Errorf("etcd at %s: %w; check etcd.endpoints", endpoint, err)
	}
	return &link{address: address, secure: secure, username: cfg.Username, password: cfg.Password, conn: conn, turn: make(chan struct{}, 1)}, nil
}

// send runs call with the token in its context, and again if that had expired.
func (l *link) send(ctx context.Context, call func(context.Context) error) (err error) {
	for range 2 {
		var token *string
		if token, err = l.logIn(ctx); err != nil {
			break
		}
		if err = l.judge(call(withToken(ctx, token)), token); !errors.Is(err, errResend) {
			break
		}
	}
	return err
}

func withToken(ctx context.Context, token *string) context.Context {
	if token == nil || *token == "" {
		return ctx
	}
	return metadata.AppendToOutgoingContext(ctx, rpctypes.TokenFieldNameGRPC, *token)
}

// logIn returns the token in use, or nil if there is no user.
func (l *link) logIn(ctx context.Context) (*string, error) {
	if token := l.token.Load(); token != nil || l.username == "" {
		return token, nil
	}
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	select {
	case l.turn <- struct{}{}:
		defer func() { <-l.turn }()
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	if token := l.token.Load(); token != nil {
		return token, nil
	}
	resp, err := etcdserverpb.NewAuthClient(l.conn).Authenticate(ctx, &etcdserverpb.AuthenticateRequest{Name: l.username, Password: l.password})
	if err != nil && !is(err, rpctypes.ErrAuthNotEnabled) {
		return nil, l.explain(err)
	}
	token := new(resp.GetToken())
	l.token.Store(token)
	return token, nil
}

// judge explains the error of a call, and drops its token if that was at fault.
func (l *link) judge(err error, token *string) error {
	stale := is(err, rpctypes.ErrInvalidAuthToken, rpctypes.ErrAuthOldRevision)
	// Once etcd gets users, it takes a caller with no token for nobody, or for
	// the name in its certificate.
	stale = stale || token != nil && *token == "" && is(err, rpctypes.ErrUserEmpty, rpctypes.ErrPermissionDenied)
	if !stale {
		return l.explain(err)
	}
	l.token.CompareAndSwap(token, nil)
	return errResend
}

// probe makes a read that only a member in touch with a quorum can answer.
func (l *link) probe(ctx context.Context, key string) error {
	return l.send(ctx, func(ctx context.Context) error {
		_, err := etcdserverpb.NewKVClient(l.conn).Range(ctx, &etcdserverpb.RangeRequest{Key: []byte(key), CountOnly: true})
		return err
	})
}
