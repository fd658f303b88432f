package main

import (
	"time"

	"github.com/firn/firn/integration/internal/harness"
)

const (
	wideIdleTarget     = 5 // percent of a core
	wideFailoverTarget = 6 * time.Second
	wideRestartTarget  = 5 * time.Second

	// idleRests make a span that takes in the checks of retention and of followers' lag.
	idleRests = 4
)

var (
	wideCreate   = gauge{"Create, until each has a record", seconds}
	wideIdleCPU  = gauge{"Busiest broker when idle", coreShare}
	wideMemory   = gauge{wideIdleCPU.measure, memory}
	wideFailover = gauge{"Failover of all", seconds}
	wideStop     = gauge{"Clean stop", seconds}
	wideStart    = gauge{"Start until ready", seconds}
	wideRestart  = gauge{"Clean restart", seconds}
	wideRejoin   = gauge{"Start until the ISRs are whole", seconds}
)

// partitions gives each size a cluster of its own, and only one runs at a time.
func (b *bench) partitions(t *scope) {
	g, s := b.growthOf(b.partitionScale, "partitions"), b.startStore(t)
	for _, size := range g.scale {
		t.within(func(t *scope) {
			w := b.startWide(t, g, store{s.bucket.Server.NewBucket(t, b.driver), s.proxy}, size)
			time.Sleep(b.rest)
			g.add(t, wideIdleCPU.measure, size, watchIdle(t, idleRests*b.rest, w.pids...))
			for range b.faultRounds {
				w.restartTurn(t)
				w.failoverTurn(t)
			}
			w.cluster.Kill() // A clean stop of all three would take long, and is not measured.
		})
	}
	g.table("Many partitions", wideCreate, wideIdleCPU, wideMemory, wideFailover, wideStop, wideStart, wideRestart, wideRejoin)
	g.want(wideIdleCPU, atMost(wideIdleTarget))
	g.want(wideFailover, atMost(wideFailoverTarget.Seconds()))
	g.want(wideRestart, atMost(wideRestartTarget.Seconds()))
	g.wantRatio(atMost(g.work()), wideIdleCPU, wideMemory)
	g.wantRatio(g.timeForWork(), wideCreate, wideFailover, wideRestart, wideRejoin)
}

// wide is three brokers with one topic of many partitions.
type wide struct {
	trio
	*growth
	cluster *harness.Cluster
	dir     string
	size    int
	writer  *sprayer
}

func (b *bench) startWide(t *scope, g *growth, s store, size int) *wide {
	c := harness.NewCluster(t, harness.ClusterSpec{Brokers: trioSize, Bucket: s.bucket, Etcd: harness.StartEtcd(t, 1, "--unsafe-no-fsync=false")})
	w := &wide{growth: g, cluster: c, dir: b.dir, size: size, writer: newSprayer("wide", size)}
	w.contestant = contestant{name: "Firn", endpoint: &c.Endpoint}
	for _, broker := range c.Brokers {
		s.attach(broker)
		w.members = append(w.members, broker)
	}
	c.Start()
	w.notePIDs()

	began := w.settled(t)
	t.must("create a topic", w.writer.createTopic(dial(t, c.Brokers[0].Addr)))
	w.writer.writeAll(t, c.Brokers[0].Addr)
	w.add(t, wideCreate.measure, size, since(began))
	w.level(t, w.writer.topic)
	return w
}

// settled returns the time, once no writeback is owed.
func (w *wide) settled(t *scope) time.Time {
	t.must("settle the machine", settle(w.dir, 0))
	return time.Now()
}

// restartTurn restarts the controller when every one of its logs has a record that
// is not yet synced, which is the most that a stop can have to do.
func (w *wide) restartTurn(t *scope) {
	victim := w.cluster.Controller()
	w.settled(t)
	w.writer.writeAll(t, victim.Addr)

	began := time.Now()
	victim.Stop()
	stop, launched := since(began), time.Now()
	w.start(victim)
	start, restart := since(launched), since(began)
	w.writer.awaitWhole(t, victim.Addr)
	w.add(t, wideRejoin.measure, w.size, since(launched))
	w.add(t, wideStop.measure, w.size, stop)
	w.add(t, wideStart.measure, w.size, start)
	w.add(t, wideRestart.measure, w.size, restart)
	w.level(t, w.writer.topic)
}

// failoverTurn kills the controller, which also leads a third of the partitions.
func (w *wide) failoverTurn(t *scope) {
	victim := w.cluster.Controller()
	began := w.settled(t)
	victim.Kill()
	w.writer.writeAll(t, w.cluster.Others(victim)[0].Addr)
	w.add(t, wideFailover.measure, w.size, since(began))
	w.start(victim)
	w.writer.awaitWhole(t, victim.Addr)
	w.level(t, w.writer.topic)
}
