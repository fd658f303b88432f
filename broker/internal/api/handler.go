// Package api answers Kafka requests. Each has a file, headed by its versions,
// that checks the request, calls the part of the broker that does the work, and
// puts the outcome in Kafka's terms.
package api

import (
	"cmp"
	"context"
	"log/slog"

	"github.com/twmb/franz-go/pkg/kmsg"
	"golang.org/x/sync/singleflight"

	"github.com/firn/firn/broker/internal/auth/acl"
	"github.com/firn/firn/broker/internal/cluster"
	"github.com/firn/firn/broker/internal/config"
	"github.com/firn/firn/broker/internal/controller"
	"github.com/firn/firn/broker/internal/fetch"
	"github.com/firn/firn/broker/internal/forecast"
	"github.com/firn/firn/broker/internal/group"
	"github.com/firn/firn/broker/internal/limit"
	"github.com/firn/firn/broker/internal/peer"
	"github.com/firn/firn/broker/internal/quota"
	"github.com/firn/firn/broker/internal/replica"
	"github.com/firn/firn/broker/internal/server"
	"github.com/firn/firn/broker/internal/status"
	"github.com/firn/firn/broker/internal/txn"
	"github.com/firn/firn/protocol"
)

// Config holds the parts of a broker that requests reach.
type Config struct {
	Settings     *config.Broker
	Cluster      *cluster.Cluster
	Controller   *controller.Controller
	Replicas     *replica.Manager
	Fetcher      *fetch.Fetcher
	Groups       *group.Coordinator
	Transactions *txn.Coordinator
	Quotas       *quota.Quotas // nil limits nobody
	// Status reports on the named topics, or on all if there are none.
	Status   func(topics []string) status.Report
	Refusals *limit.Refusals
	// Access is nil without an authorizer.
	Access *acl.Authorizer
	// Logger receives changes to topics, and faults that have no Kafka error
	// code. Nil discards them.
	Logger *slog.Logger
}

// Handler is the server.Handler of a broker.
type Handler struct {
	settings   *config.Broker
	cluster    *cluster.Cluster
	controller *controller.Controller
	replicas   *replica.Manager
	fetcher    *fetch.Fetcher
	groups     *group.Coordinator
	txns       *txn.Coordinator
	quotas     *quota.Quotas
	report     func(topics []string) status.Report
	refusals   *limit.Refusals
	access     *acl.Authorizer
	logger     *slog.Logger

	placing  controller.Placing
	creating singleflight.Group
	internal map[string]*internalTopic
}

// New returns a Handler for the requests in Table.
func New(cfg Config) *Handler {
	return &Handler{
		settings:   cfg.Settings,
		cluster:    cfg.Cluster,
		controller: cfg.Controller,
		replicas:   cfg.Replicas,
		fetcher:    cfg.Fetcher,
		groups:     cfg.Groups,
		txns:       cfg.Transactions,
		quotas:     cfg.Quotas,
		report:     cfg.Status,
		refusals:   cfg.Refusals,
		access:     cfg.Access,
		logger:     cmp.Or(cfg.Logger, slog.New(slog.DiscardHandler)),
		internal:   internalTopics(cfg.Settings),
	}
}

// Table returns the requests and versions that a Handler takes.
func Table() *protocol.Table { return protocol.NewTable(statusAPI, probeAPI, forecastAPI) }

// Handle implements server.Handler.
func (h *Handler) Handle(ctx context.Context, req server.Request) (server.Answer, error) {
	if req.Partitions > h.settings.MaxRequestPartitions && !req.Broker {
		return h.refuseWide(req)
	}
	return routes[kmsg.Key(req.Header.Key)](h, ctx, req)
}

type route func(*Handler, context.Context, server.Request) (server.Answer, error)

// routes has exactly the keys of Table, but for SASL's two, which the server answers.
var routes = map[kmsg.Key]route{
	kmsg.Produce:                      (*Handler).produce,
	kmsg.Fetch:                        (*Handler).fetch,
	kmsg.ListOffsets:                  plain((*call).listOffsets),
	kmsg.Metadata:                     plain((*call).metadata),
	kmsg.OffsetCommit:                 plain((*call).offsetCommit),
	kmsg.OffsetFetch:                  plain((*call).offsetFetch),
	kmsg.FindCoordinator:              plain((*call).findCoordinator),
	kmsg.JoinGroup:                    plain((*call).joinGroup),
	kmsg.Heartbeat:                    plain((*call).heartbeat),
	kmsg.LeaveGroup:                   plain((*call).leaveGroup),
	kmsg.SyncGroup:                    plain((*call).syncGroup),
	kmsg.DescribeGroups:               plain((*call).describeGroups),
	kmsg.ListGroups:                   plain((*call).listGroups),
	kmsg.ApiVersions:                  plain((*call).apiVersions),
	kmsg.CreateTopics:                 plain((*call).createTopics),
	kmsg.DeleteTopics:                 plain((*call).deleteTopics),
	kmsg.DeleteRecords:                plain((*call).deleteRecords),
	kmsg.InitProducerID:               plain((*call).initProducerID),
	kmsg.OffsetForLeaderEpoch:         plain((*call).offsetForLeaderEpoch),
	kmsg.AddPartitionsToTxn:           plain((*call).addPartitionsToTxn),
	kmsg.AddOffsetsToTxn:              plain((*call).addOffsetsToTxn),
	kmsg.EndTxn:                       plain((*call).endTxn),
	kmsg.WriteTxnMarkers:              plain((*call).writeTxnMarkers),
	kmsg.TxnOffsetCommit:              plain((*call).txnOffsetCommit),
	kmsg.DescribeACLs:                 plain((*call).describeACLs),
	kmsg.CreateACLs:                   plain((*call).createACLs),
	kmsg.DeleteACLs:                   plain((*call).deleteACLs),
	kmsg.DescribeConfigs:              plain((*call).describeConfigs),
	kmsg.AlterConfigs:                 plain((*call).alterConfigs),
	kmsg.AlterReplicaLogDirs:          plain((*call).alterReplicaLogDirs),
	kmsg.DescribeLogDirs:              plain((*call).describeLogDirs),
	kmsg.CreatePartitions:             plain((*call).createPartitions),
	kmsg.DeleteGroups:                 plain((*call).deleteGroups),
	kmsg.ElectLeaders:                 plain((*call).electLeaders),
	kmsg.IncrementalAlterConfigs:      plain((*call).incrementalAlterConfigs),
	kmsg.AlterPartitionAssignments:    plain((*call).alterPartitionReassignments),
	kmsg.ListPartitionReassignments:   plain((*call).listPartitionReassignments),
	kmsg.OffsetDelete:                 plain((*call).offsetDelete),
	kmsg.DescribeClientQuotas:         plain((*call).describeClientQuotas),
	kmsg.AlterClientQuotas:            plain((*call).alterClientQuotas),
	kmsg.DescribeUserSCRAMCredentials: plain((*call).describeUserScramCredentials),
	kmsg.AlterUserSCRAMCredentials:    plain((*call).alterUserScramCredentials),
	kmsg.DescribeCluster:              plain((*call).describeCluster),
	kmsg.DescribeProducers:            plain((*call).describeProducers),
	kmsg.UnregisterBroker:             plain((*call).unregisterBroker),
	kmsg.DescribeTransactions:         plain((*call).describeTransactions),
	kmsg.ListTransactions:             plain((*call).listTransactions),
	kmsg.ConsumerGroupHeartbeat:       plain((*call).consumerGroupHeartbeat),
	kmsg.ConsumerGroupDescribe:        plain((*call).consumerGroupDescribe),
	kmsg.ListConfigResources:          plain((*call).listConfigResources),
	kmsg.DescribeTopicPartitions:      plain((*call).describeTopicPartitions),
	kmsg.Key(status.Key):              plain((*call).status),
	kmsg.Key(peer.ProbeKey):           plain((*call).probe),
	kmsg.Key(forecast.Key):            plain((*call).forecast),
}

// plain makes the route for a request that has its whole response filled in by
// one function. The response comes with its defaults and version set.
func plain[Req kmsg.Request, Resp kmsg.Response](fill func(*call, context.Context, Req, Resp)) route {
	return func(h *Handler, ctx context.Context, req server.Request) (server.Answer, error) {
		c := h.newCall(req)
		fill(c, ctx, req.Body.(Req), c.resp.(Resp))
		return c, c.evicted
	}
}
