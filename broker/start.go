package broker

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/firn/firn/broker/internal/api"
	"github.com/firn/firn/broker/internal/auth/acl"
	"github.com/firn/firn/broker/internal/backup"
	"github.com/firn/firn/broker/internal/cluster"
	"github.com/firn/firn/broker/internal/console"
	"github.com/firn/firn/broker/internal/controller"
	"github.com/firn/firn/broker/internal/coordinator"
	"github.com/firn/firn/broker/internal/fetch"
	"github.com/firn/firn/broker/internal/group"
	"github.com/firn/firn/broker/internal/limit"
	"github.com/firn/firn/broker/internal/meta"
	"github.com/firn/firn/broker/internal/peer"
	"github.com/firn/firn/broker/internal/quota"
	"github.com/firn/firn/broker/internal/replica"
	"github.com/firn/firn/broker/internal/server"
	"github.com/firn/firn/broker/internal/status"
	"github.com/firn/firn/broker/internal/txn"
	"github.com/firn/firn/broker/internal/web"
	"github.com/firn/firn/retention"
	"github.com/firn/firn/tier"
	"github.com/firn/firn/tier/store"
)

// bucketPatience is how long the start waits for a verdict on the bucket, so
// that a wrong setting is usually named before the broker says that it is ready.
const bucketPatience = 2 * time.Second

// startup is the parts of a broker, as the steps of its start make them.
type startup struct {
	*Broker
	bucket      *store.Bucket
	engine      *tier.Engine
	refusals    *limit.Refusals
	server      *server.Server
	credentials *peer.Credentials // nil if brokers need none
	access      *acl.Authorizer   // nil if there is no authorizer
	quotas      *quota.Quotas
	web         *web.Server // nil if HTTP is off
	cluster     *cluster.Cluster
	replicas    *replica.Manager
	control     *controller.Controller
	startedAs   int64 // the Start of its registration; 0 before

	keeper       *backup.Keeper
	groups       *group.Coordinator
	offsetsFault error // of the stop's attempt to save the groups' offsets
}

func (b *Broker) start(ctx context.Context) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	s := &startup{Broker: b}
	for _, step := range []func() error{
		s.lockDirs,
		func() error { return s.listen(ctx) },
		func() error { return s.connect(ctx, cancel) },
		func() error { return s.openLogs(ctx) },
		func() error { return s.govern(ctx) },
		func() error { return s.register(ctx) },
	} {
		if err := step(); err != nil {
			return err
		}
	}
	if anyTiered(s.cluster.Image()) {
		s.awaitBucket(ctx) // The manifests may show that etcd has gone back, so clients wait too.
	} else {
		defer s.awaitBucket(ctx)
	}
	s.onClose(s.drainLast)
	s.serve()
	s.onClose(s.handOver)
	s.onClose(s.drainEarly)
	s.onClose(s.saveOffsets)
	return nil
}

// lockDirs comes first: directories that are not this broker's stay untouched.
func (s *startup) lockDirs() (err error) {
	bucket := s.settings.Store
	bucket.Logger = s.logger
	if s.bucket, err = store.Open(bucket); err != nil {
		return err
	}
	s.onClose(s.bucket.Close)

	cfg := s.settings.Tier
	cfg.NodeID, cfg.Store, cfg.Logger = s.settings.NodeID, s.bucket, s.logger
	if s.engine, err = tier.Open(cfg); err != nil {
		return err
	}
	s.stops = append(s.stops, s.engine.Unlock)
	return nil
}

// listen binds the ports early, and reads the keys, so that a fault there costs no recovery.
func (s *startup) listen(ctx context.Context) (err error) {
	if s.credentials, err = peer.NewCredentials(s.settings.Peer.TLS, s.settings.Peer.SASL, s.logger); err != nil {
		return err
	}
	files, err := server.ShareDescriptors(s.engine.FileLimit())
	if err != nil {
		return err
	}
	s.refusals = limit.NewRefusals(s.logger)
	s.server, err = server.Listen(ctx, server.Config{
		Listeners: s.settings.Listeners, Network: s.settings.Network, Table: api.Table(), Descriptors: files,
		BrokerListener: s.settings.Replication.Listener, Alone: len(s.settings.Etcd.Endpoints) == 0,
		MayBeBroker: s.mayBeBroker, Credentials: s.scramCredential,
		CacheStarved: s.engine.CacheStarved, Refusals: s.refusals, Logger: s.logger,
	})
	if err != nil {
		return err
	}
	s.onClose(s.server.Close)
	for _, addr := range s.server.Addrs() {
		s.addrs = append(s.addrs, addr.String())
	}
	if s.settings.HTTPListener == "" {
		return nil
	}
	if s.web, err = web.Listen(s.settings, files.HTTP, s.logger); err != nil {
		return err
	}
	s.onClose(s.web.Close)
	s.httpAddr = s.web.Addr()
	return nil
}

// connect reaches etcd. From then on a fatal fault ends the start, or the broker.
func (s *startup) connect(ctx context.Context, abort context.CancelFunc) (err error) {
	etcd := s.settings.Etcd
	if err := checkEtcdDir(etcd.Dir, s.settings.Tier.Dirs); err != nil {
		return err
	}
	s.cluster, err = cluster.Connect(ctx, cluster.NewConfig(etcd, s.engine.Identity().ClusterID, s.logger))
	if err != nil {
		return err
	}
	go func() {
		select {
		case <-s.cluster.Done():
		case <-s.engine.Done():
		}
		abort()
		close(s.done)
	}()
	s.stops = append(s.stops, func() error {
		// The logs are synced before the lease goes: a clean stop is then a fact.
		err := errors.Join(s.engine.Close(s.startedAs), s.cluster.Close())
		<-s.done
		return cmp.Or(s.engine.Err(), s.cluster.Err(), err)
	})
	return nil
}

// checkEtcdDir refuses to begin an embedded etcd in one log dir while another has one.
func checkEtcdDir(dir string, logDirs []string) error {
	if _, err := os.Stat(dir); dir == "" || err == nil {
		return nil
	}
	for _, other := range logDirs {
		if _, err := os.Stat(filepath.Join(other, filepath.Base(dir))); err == nil {
			return fmt.Errorf("%s holds the cluster's metadata, so it must come first in log.dirs", other)
		}
	}
	return nil
}

// openLogs precedes the registration, so a broker that finds etcd rolled back
// stops before it leads or deletes anything.
func (s *startup) openLogs(ctx context.Context) (err error) {
	im, catalog := s.cluster.Image(), &replica.Catalog{Cluster: s.cluster}
	joined := replica.ClusterOf(im, s.settings.NodeID)
	if err := s.engine.Join(joined, catalog); err != nil {
		return err
	}
	if joined.Keeping == tier.Awaited {
		if err := s.reportDisks(ctx, im); err != nil {
			return err
		}
	}
	catalog.Keeper = backup.Start(s.cluster, s.engine.Archive(), backup.Config{DeleteDelay: s.settings.Tier.DeleteDelay, Logger: s.logger})
	s.keeper = catalog.Keeper
	scheduler := retention.Start(s.settings.Retention, s.engine.Disks, s.logger)
	s.onClose(catalog.Keeper.Close)
	s.onClose(scheduler.Close)

	s.replicas, err = replica.Open(replica.Config{
		Settings: s.settings, Cluster: s.cluster, Engine: s.engine, Retention: scheduler, Credentials: s.credentials, Logger: s.logger,
	})
	return err
}

// register makes the broker a member, and waits until it leads what it should.
func (s *startup) register(ctx context.Context) (err error) {
	identity := s.engine.Identity()
	r := cluster.Registration{
		NodeID: s.settings.NodeID, Rack: s.settings.Rack, Endpoints: map[string]meta.Endpoint{},
		Directories: identity.Directories, Formats: tier.Formats(),
	}
	if s.replicas.Intact() {
		r.CleanStart = identity.CleanStart
	}
	r.Formats["description"], r.Formats[txn.FormatName] = backup.FormatVersion, txn.FormatVersion
	for i, l := range s.settings.Listeners {
		r.Endpoints[l.Name] = meta.Endpoint{Host: l.AdvertisedHost, Port: cmp.Or(l.AdvertisedPort, int32(s.server.Addrs()[i].Port))}
	}
	if _, err = s.cluster.Register(ctx, r); err != nil {
		return err
	}
	s.startedAs = s.cluster.Process().Start
	s.replicas.Follow(s.cluster.Process())
	s.onClose(s.replicas.Close)
	s.control = controller.Start(controller.Config{Cluster: s.cluster, Settings: s.settings, Survey: s.replicas.Survey, Logger: s.logger})
	s.onClose(s.control.Close)
	s.replicas.WatchDamage(s.control.Yield)

	revision, err := s.control.AwaitLeaders(ctx)
	if err != nil {
		return err
	}
	return s.replicas.Await(ctx, revision)
}

func anyTiered(im *meta.Image) bool {
	return slices.ContainsFunc(im.Topics(), func(t *meta.Topic) bool {
		return slices.ContainsFunc(t.Partitions, func(p *meta.Partition) bool { return p.Pointer.Manifest != "" })
	})
}

func (s *startup) awaitBucket(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, bucketPatience)
	defer cancel()
	_ = s.engine.Archive().Check(ctx) // A failed check logs itself, and is repeated.
}

func (s *startup) serve() {
	recorder := status.Record(status.Gauges{Engine: s.engine.Stats, Store: s.bucket.Stats, Backlog: s.engine.Backlog})
	s.onClose(recorder.Close)
	source := status.Source{
		Settings: s.settings, BucketURL: s.bucket.String(), Replicas: s.replicas, Recorder: recorder, Faults: s.engine.Faults, EtcdTrouble: s.cluster.Trouble,
	}
	fetcher := fetch.New(fetch.Config(s.settings.Fetch), s.replicas)
	s.onClose(fetcher.Close)
	s.startGroups()
	txns := txn.Start(txn.Config{
		Settings: s.settings, Replicas: s.replicas, Groups: s.groups, Terms: s.terms(txn.Topic),
		CurrentImage: s.cluster.Sync, ProducerID: s.cluster.SpareProducerID, Credentials: s.credentials, Logger: s.logger,
	})
	s.onClose(txns.Close)
	s.limitConnections()
	s.server.Serve(api.New(api.Config{
		Settings: s.settings, Cluster: s.cluster, Controller: s.control, Replicas: s.replicas, Fetcher: fetcher,
		Groups: s.groups, Transactions: txns, Status: source.Report, Access: s.access, Quotas: s.quotas,
		Refusals: s.refusals, Logger: s.logger,
	}))
	s.onClose(s.server.Close)
	if s.web != nil {
		s.showConsole(source)
		s.web.Ready(web.Sources{
			Server: s.server.Stats, Engine: s.engine.Stats, Store: s.bucket.Stats, Replicas: s.replicas.Stats, Groups: s.groups.Stats,
			Transactions: txns.Stats, Refusals: s.refusals.Counts, Status: source.Report,
			Latencies: s.bucket.Latencies, EtcdSize: s.cluster.Size, Access: s.access.Stats, Quotas: s.quotas.Stats,
		})
	}
}

func (s *startup) showConsole(source status.Source) {
	listener := s.settings.Replication.Listener
	c := console.New(console.Config{
		Settings: s.settings, Image: s.replicas.Image, Report: source.Report, Groups: s.groups, Addr: s.web.Addr(),
		Peers: peer.Dialer{Self: s.settings.NodeID, Listener: listener, Timeout: s.settings.Replication.SocketTimeout, Credentials: s.credentials},
	})
	s.onClose(c.Close)
	s.web.Show(c)
}

// terms lets a coordinator follow the leadership of its topic.
func (s *startup) terms(topic string) func() (map[int32]coordinator.Log, <-chan struct{}) {
	return func() (map[int32]coordinator.Log, <-chan struct{}) {
		terms, changed := s.replicas.Terms(topic)
		logs := make(map[int32]coordinator.Log, len(terms))
		for partition, term := range terms {
			logs[partition] = term
		}
		return logs, changed
	}
}
