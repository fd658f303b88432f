package web

import (
	"cmp"
	"runtime/debug"
	"strconv"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/firn/firn/broker/internal/auth/acl"
	"github.com/firn/firn/broker/internal/cluster"
	"github.com/firn/firn/broker/internal/forecast"
	"github.com/firn/firn/broker/internal/group"
	"github.com/firn/firn/broker/internal/limit"
	"github.com/firn/firn/broker/internal/peer"
	"github.com/firn/firn/broker/internal/quota"
	"github.com/firn/firn/broker/internal/replica"
	"github.com/firn/firn/broker/internal/server"
	"github.com/firn/firn/broker/internal/status"
	"github.com/firn/firn/broker/internal/txn"
	"github.com/firn/firn/tier"
	"github.com/firn/firn/tier/store"
)

// Sources are read at each scrape, so nothing that they count knows of Prometheus.
type Sources struct {
	Server       func() server.Stats
	Engine       func() tier.Stats
	Store        func() store.Stats
	Replicas     func() replica.Stats
	Groups       func() group.Stats
	Transactions func() txn.Stats
	Refusals     func() map[limit.Limit]int64
	Status       func(topics []string) status.Report
	Latencies    func() []store.Latency
	EtcdSize     func() *cluster.Size
	Access       func() acl.Stats
	Quotas       func() quota.Stats
}

// collector has only the build to show until there are sources.
type collector struct{ server *Server }

// Describe sends nothing, which makes this an unchecked collector.
func (collector) Describe(chan<- *prometheus.Desc) {}

func (c collector) Collect(out chan<- prometheus.Metric) {
	m := scrape(out)
	m.build()
	if s := c.server.sources.Load(); s != nil {
		served := s.Server()
		m.server(served)
		m.logins(served)
		m.guards(c.server)
		m.denials(s.Access())
		m.quotas(s.Quotas())
		m.refusals(s.Refusals())
		m.engine(s.Engine())
		m.store(s.Store())
		m.latencies(s.Latencies())
		m.etcd(s.EtcdSize())
		report := s.Status(nil)
		m.status(report)
		m.compaction(report)
		m.cluster(report)
		m.replication(report, s.Replicas())
		m.groups(s.Groups())
		m.transactions(s.Transactions())
		m.blockers(report)
		m.faults(report)
		m.exposure(report)
	}
}

type scrape chan<- prometheus.Metric

type labels = prometheus.Labels

func (m scrape) counter(name, help string, value int64, l labels) {
	m <- prometheus.MustNewConstMetric(prometheus.NewDesc("firn_"+name, help, nil, l), prometheus.CounterValue, float64(value))
}

func (m scrape) seconds(name, help string, total time.Duration) {
	m <- prometheus.MustNewConstMetric(prometheus.NewDesc("firn_"+name, help, nil, nil), prometheus.CounterValue, total.Seconds())
}

func (m scrape) gauge(name, help string, value float64, l labels) {
	m <- prometheus.MustNewConstMetric(prometheus.NewDesc("firn_"+name, help, nil, l), prometheus.GaugeValue, value)
}

func (m scrape) build() {
	if info, ok := debug.ReadBuildInfo(); ok {
		m.gauge("build_info", "Always 1. The labels say what is running.", 1,
			labels{"version": cmp.Or(info.Main.Version, "(devel)"), "goversion": info.GoVersion})
	}
}

func (m scrape) server(s server.Stats) {
	m.gauge("connections", "Open client connections.", float64(s.Connections), nil)
	m.counter("connections_total", "Client connections accepted.", s.Accepted, nil)
	for reason, n := range s.Dropped {
		m.counter("connections_dropped_total", "Client connections that the broker closed.", n, labels{"reason": reason})
	}
	m.gauge("request_memory_bytes", "Memory that large requests hold.", float64(s.FrameBytes), nil)
	m.gauge("response_memory_bytes", "Memory that waiting requests and unread responses hold.", float64(s.HeldBytes), nil)
	for path, n := range map[string]int64{"sendfile": s.SendfileBytes, "copy": s.CopyBytes, "memory": s.MemoryBytes} {
		m.counter("fetch_bytes_total", "Fetched records, sent from disk by sendfile or copy, or from the cold cache's memory.", n, labels{"path": path})
	}
	for _, r := range s.Requests {
		l := labels{"request": cmp.Or(privateRequests[r.Key], kmsg.NameForKey(r.Key))}
		m.counter("requests_total", "Requests answered.", int64(r.Count), l)
		m.counter("request_errors_total", "Requests that got an error code or a closed connection.", int64(r.Failed), l)
		m <- prometheus.MustNewConstHistogram(
			prometheus.NewDesc("firn_request_duration_seconds", "Time from a request's last byte to its answer, long polls included.", nil, l),
			r.Count, r.Time.Seconds(), r.Within)
	}
}

func (m scrape) refusals(counts map[limit.Limit]int64) {
	for by, n := range counts {
		m.counter("limit_refusals_total", "Connections, requests, batches and members that a limit refused.", n, labels{"limit": string(by)})
	}
}

func (m scrape) engine(s tier.Stats) {
	m.counter("appended_bytes_total", "Bytes appended to logs.", s.AppendedBytes, nil)
	m.counter("appended_records_total", "Records appended to logs.", s.AppendedRecords, nil)
	m.counter("replicated_bytes_total", "Bytes copied from leaders.", s.ReplicatedBytes, nil)
	m.counter("truncations_total", "Logs cut back to where they agree with the leader's.", s.Truncations, nil)
	m.counter("log_restarts_total", "Logs dropped and begun again at the tiered end or the log start.", s.Restarts, nil)
	m.gauge("open_files", "Open segment and index files.", float64(s.OpenFiles), nil)
	m.counter("uploaded_segments_total", "Segments uploaded.", s.UploadedSegments, nil)
	m.counter("uploaded_bytes_total", "Bytes of segments uploaded.", s.UploadedBytes, nil)
	m.gauge("upload_interval_seconds", "remote.upload.interval.ms as it is in force, or 0.", s.UploadInterval.Seconds(), nil)
	m.counter("upload_errors_total", "Rounds of uploading and committing that failed.", s.UploadErrors, nil)
	m.counter("evicted_segments_total", "Uploaded segments dropped from disk.", s.EvictedSegments, nil)
	m.counter("scrubbed_bytes_total", "Bytes on disk that the scrub has found sound.", s.ScrubbedBytes, nil)
	m.counter("disk_damage_total", "Times that a segment on disk was found damaged.", s.DamageFound, nil)
	m.counter("bucket_scrubbed_bytes_total", "Bytes of batches in the bucket that the scrub has found sound.", s.BucketScrubbedBytes, nil)
	m.counter("bucket_scrubs_total", "Passes of the scrub over all that a partition has in the bucket.", s.BucketScrubs, nil)
	m.counter("bucket_scrub_skips_total", "Objects that the scrub went on without, as the store would not give them.", s.BucketScrubSkips, nil)
	m.counter("bucket_damage_total", "Objects in the bucket that were found missing or damaged.", s.BucketDamageFound, nil)
	m.counter("bucket_mends_total", "Such objects that were replaced from this broker's copy.", s.BucketMends, nil)
	m.counter("swept_objects_total", "Objects deleted from the bucket.", s.SweptObjects, nil)
	m.counter("merges_total", "Objects in the bucket that were made of small ones.", s.Merges, nil)
	m.counter("merged_segments_total", "Small segments in the bucket that merges have replaced.", s.MergedSegments, nil)
	m.counter("merged_bytes_total", "Bytes that merges have copied.", s.MergedBytes, nil)
	m.counter("merge_errors_total", "Merges that failed.", s.MergeErrors, nil)
	m.counter("compactions_total", "Compactions of a partition that finished.", s.Compactions, nil)
	m.counter("compaction_errors_total", "Compactions of a partition that failed.", s.CompactionErrors, nil)
	m.counter("compaction_freed_bytes_total", "Bytes by which compaction has shrunk logs.", s.CompactedBytes, nil)
	m.counter("compaction_remote_read_bytes_total", "Bytes of segments and key lists that compaction in the bucket has read.", s.ColdCompactionRead, nil)
	m.counter("compaction_remote_written_bytes_total", "Bytes of segments and key lists that compaction in the bucket has written.", s.ColdCompactionWritten, nil)
	m.gauge("cache_bytes", "Memory that holds cold blocks and indexes.", float64(s.CacheBytes), nil)
	m.counter("cache_hits_total", "Cold reads served without a wait.", s.CacheHits, nil)
	m.counter("cache_misses_total", "Cold reads that waited for the store.", s.CacheMisses, nil)
	m.counter("cache_downloaded_bytes_total", "Bytes downloaded for cold reads.", s.DownloadedBytes, nil)
	m.counter("cache_wasted_bytes_total", "Bytes read ahead and dropped unread.", s.WastedBytes, nil)
	m.seconds("upload_throttled_seconds_total", "Time for which the upload limit kept at least one upload waiting.", s.UploadThrottled)
	m.seconds("cold_read_throttled_seconds_total", "Time for which the cold read limit kept at least one read waiting.", s.ColdReadThrottled)
}

func (m scrape) store(s store.Stats) {
	for _, r := range s.Requests {
		m.counter("store_requests_total", "Requests to the object store, each retry and part counted.", r.Count, labels{"op": r.Op, "result": r.Result})
	}
	for op, n := range map[string]int64{"put": s.PutBytes, "get": s.GetBytes} {
		m.counter("store_bytes_total", "Bytes moved to and from the object store.", n, labels{"op": op})
	}
}

func (m scrape) latencies(all []store.Latency) {
	for _, l := range all {
		m <- prometheus.MustNewConstHistogram(
			prometheus.NewDesc("firn_store_request_duration_seconds", "Time until the object store answered a request, or it failed.", nil, labels{"op": l.Op}),
			l.Count, l.Time.Seconds(), l.Within)
	}
}

func (m scrape) etcd(s *cluster.Size) {
	if s == nil {
		return
	}
	m.gauge("etcd_database_bytes", "Size of etcd's database, which is what its quota limits.", s.Bytes, nil)
	m.gauge("etcd_database_used_bytes", "What would be left of that after defragmenting.", s.Used, nil)
	if s.Quota > 0 {
		m.gauge("etcd_quota_bytes", "Size of its database at which etcd refuses writes.", s.Quota, nil)
	}
}

func (m scrape) status(r status.Report) {
	m.gauge("bucket_usable", "1 unless the last check of the bucket failed.", oneIf(r.Bucket.Error == ""), nil)
	for _, d := range r.Disks {
		l := labels{"dir": d.Path}
		m.gauge("disk_total_bytes", "Size of the disk under a log dir.", float64(d.TotalBytes), l)
		m.gauge("disk_free_bytes", "Free space on the disk under a log dir.", float64(d.FreeBytes), l)
		m.gauge("disk_full", "1 while produce to a log dir is refused for want of space.", oneIf(d.Full), l)
	}

	var local, remote, pending int64
	var segments, failing float64
	var lag time.Duration
	for _, p := range r.Partitions {
		if p.Leader { // so that a sum over brokers counts the bucket once
			remote += p.Remote.Bytes
		}
		local, pending = local+p.Local.Bytes, pending+p.Pending.Bytes
		segments, failing = segments+float64(p.Pending.Segments), failing+oneIf(p.LastError.Message != "")
		lag = max(lag, p.Pending.Lag(r.Time))
	}
	m.gauge("partitions", "Partitions with a replica on this broker.", float64(len(r.Partitions)), nil)
	m.gauge("partitions_failing", "Partitions with a fault that they have not got over.", failing, nil)
	m.gauge("local_bytes", "Bytes of segments on disk.", float64(local), nil)
	m.gauge("remote_bytes", "Bytes in the bucket of the partitions that this broker leads.", float64(remote), nil)
	m.gauge("upload_pending_segments", "Closed segments that await upload.", segments, nil)
	m.gauge("upload_pending_bytes", "Bytes of closed segments that await upload.", float64(pending), nil)
	m.gauge("upload_lag_seconds", "Age of the oldest closed segment that awaits upload.", lag.Seconds(), nil)
}

func (m scrape) compaction(r status.Report) {
	var dirty, tiered, lingering float64
	for _, p := range r.Partitions {
		if c := p.Compaction; c != nil {
			dirty, tiered, lingering = dirty+float64(c.DirtyBytes), tiered+oneIf(c.Tiered), lingering+oneIf(c.Lingering)
		}
	}
	m.gauge("compaction_dirty_bytes", "Bytes of closed segments that await compaction.", dirty, nil)
	m.gauge("compaction_blocked_partitions", "Partitions that should be compacted and are not, as they are in the bucket.", tiered, nil)
	m.gauge("compaction_lingering_partitions", "Partitions that keep an expired tombstone until another replica has compacted past it.", lingering, nil)
}

func (m scrape) cluster(r status.Report) {
	c := r.Cluster
	var live, offline, moving float64
	for _, b := range c.Brokers {
		live += oneIf(b.Live)
	}
	for _, p := range c.Partitions {
		offline, moving = offline+oneIf(p.Offline()), moving+oneIf(p.Move != nil)
	}
	m.gauge("etcd_usable", "0 while etcd is out of reach or full.", oneIf(c.EtcdError == ""), nil)
	m.gauge("controller", "1 if this broker is the controller.", oneIf(c.Controller == r.Broker), nil)
	m.gauge("cluster_brokers", "Registered brokers, live or not.", float64(len(c.Brokers)), nil)
	m.gauge("cluster_brokers_live", "Brokers that hold a session.", live, nil)
	m.gauge("cluster_partitions_offline", "Partitions without a leader.", offline, nil)
	m.gauge("cluster_reassignments", "Partitions that are being reassigned.", moving, nil)
}

// replication is about the partitions that this broker leads.
func (m scrape) replication(r status.Report, s replica.Stats) {
	var leaders, short, underMin float64
	for _, p := range r.Cluster.Partitions {
		if p.Leader == r.Broker {
			leaders, short, underMin = leaders+1, short+oneIf(p.UnderReplicated()), underMin+oneIf(p.UnderMinISR())
		}
	}
	var lag int64
	for _, p := range r.Partitions {
		lag = max(lag, p.Lag())
	}
	m.gauge("leaders", "Partitions that this broker leads.", leaders, nil)
	m.gauge("partitions_under_replicated", "Partitions led here with fewer replicas in sync than their factor.", short, nil)
	m.gauge("partitions_under_min_isr", "Partitions led here with fewer replicas in sync than min.insync.replicas.", underMin, nil)
	m.gauge("follower_lag_records", "Records that the furthest behind of this broker's followers lacks, in one partition.", float64(lag), nil)
	m.counter("isr_shrinks_total", "Changes by this leader that dropped replicas from an ISR.", s.ISRShrinks, nil)
	m.counter("isr_expands_total", "Changes by this leader that added replicas to an ISR.", s.ISRExpands, nil)
}

// groups is about those that this broker coordinates.
func (m scrape) groups(s group.Stats) {
	for class, n := range s.Groups {
		m.gauge("groups", "Groups that this broker coordinates.", float64(n), labels{"type": class.Type, "state": class.State})
	}
	m.counter("group_rebalances_total", "New generations and epochs of groups.", s.Rebalances, nil)
	m.gauge("groups_exposure_seconds", "Age of the oldest change to committed offsets that the bucket lacks.", s.Exposure.Seconds(), nil)
	lag := prometheus.NewDesc("firn_group_lag_records", "Records between a group's committed offset and the high watermark.",
		[]string{"group", "topic", "partition"}, nil)
	for _, l := range s.Lags {
		m <- prometheus.MustNewConstMetric(lag, prometheus.GaugeValue, float64(l.Records), l.Group, l.Topic, strconv.Itoa(int(l.Index)))
	}
	m.gauge("group_lags_omitted", "Committed offsets whose lag is not shown.", float64(s.Omitted), nil)
}

func oneIf(b bool) float64 {
	if b {
		return 1
	}
	return 0
}

// privateRequests names the requests that Kafka does not have.
var privateRequests = map[int16]string{status.Key: "FirnStatus", peer.ProbeKey: "FirnProbe", forecast.Key: "FirnForecast"}
