package config

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"
)

const (
	interBrokerKey = "inter.broker.listener.name"
	rackAware      = "org.apache.kafka.common.replica.RackAwareReplicaSelector"
)

// Replication holds the settings of leaders, followers and the controller.
type Replication struct {
	// Listener names the one of Listeners on which brokers reach each other.
	Listener string
	MaxLag   time.Duration
	// FetchWait is at most MaxLag, and at most SocketTimeout.
	FetchWait time.Duration
	// FetchBytes bounds one partition's share of a follower's fetch, and
	// ResponseBytes the whole. Either may be 0: the first batch always comes.
	FetchBytes, ResponseBytes int
	SocketTimeout             time.Duration
	// ReceiveBuffer is -1 to leave the size to the kernel.
	ReceiveBuffer      int
	RackAware          bool
	ControlledShutdown bool
	AutoRebalance      bool
	RebalanceInterval  time.Duration
}

func (l *loader) buildReplication() {
	const wait, selector = "replica.fetch.wait.max.ms", "replica.selector.class"
	l.Replication = Replication{
		Listener:           l.interBrokerListener(),
		MaxLag:             l.get("replica.lag.time.max.ms").duration(),
		FetchWait:          l.get(wait).duration(),
		FetchBytes:         l.get("replica.fetch.max.bytes").int(),
		ResponseBytes:      l.get("replica.fetch.response.max.bytes").int(),
		SocketTimeout:      l.get("replica.socket.timeout.ms").duration(),
		ReceiveBuffer:      l.get("replica.socket.receive.buffer.bytes").int(),
		RackAware:          strings.EqualFold(string(l.get(selector)), rackAware),
		ControlledShutdown: l.get("controlled.shutdown.enable").bool(),
		AutoRebalance:      l.get("auto.leader.rebalance.enable").bool(),
		RebalanceInterval:  duration(1000 * min(l.get("leader.imbalance.check.interval.seconds").int64(), 1<<40)),
	}
	for _, key := range []string{"replica.lag.time.max.ms", "replica.socket.timeout.ms"} {
		if limit := l.get(key).int64(); limit < l.get(wait).int64() {
			l.stop(key, "it is below "+l.mention(wait)+", so a follower with nothing to fetch would seem to have failed",
				fmt.Sprintf("raise it, or write %s=%d", wait, limit/2))
		}
	}
	if l.isSet(selector) && !l.Replication.RackAware {
		l.warnf("%s has no effect, since Firn runs no plugins, and consumers read from leaders; to let them read in their own rack, write %s=%s",
			l.mention(selector), selector, rackAware)
	}
}

// interBrokerListener chooses as Kafka does: the listener that is named, or else
// the one named after the protocol. Where Kafka would stop for want of either,
// a broker that can have no peers has no cause to.
func (l *loader) interBrokerListener() string {
	if len(l.Listeners) == 0 {
		return ""
	}
	const protocolKey = "security.inter.broker.protocol"
	alone, protocol := !l.hasPeers(), string(l.get(protocolKey))
	name := cmp.Or(strings.ToUpper(string(l.get(interBrokerKey))), protocol)
	i := slices.IndexFunc(l.Listeners, func(listener Listener) bool { return listener.Name == name })
	chosen := l.Listeners[max(i, 0)]
	if fit := slices.IndexFunc(l.Listeners, func(listener Listener) bool { return listener.Protocol == protocol }); i < 0 && fit >= 0 && l.isSet(protocolKey) {
		chosen = l.Listeners[fit]
	}
	if l.isSet(protocolKey) && chosen.Protocol != protocol && chosen.Protocol != "" {
		l.stop(protocolKey, fmt.Sprintf("brokers would reach each other on %s, whose protocol is %s", chosen.Name, chosen.Protocol),
			"choose a listener for "+protocol+" with "+interBrokerKey+", or write "+protocolKey+"="+chosen.Protocol)
		return ""
	}
	switch remedy := "write " + interBrokerKey + "=" + chosen.Name; {
	case i >= 0:
	case l.isSet(interBrokerKey) && alone:
		l.warnf("%s names no listener of this broker; before it gets peers, %s", l.mention(interBrokerKey), remedy)
	case l.isSet(interBrokerKey):
		l.stop(interBrokerKey, fmt.Sprintf("%q is none of this broker's listeners", name), remedy)
		return ""
	case !alone && len(l.Listeners) > 1:
		l.warnf("no listener is named %s, so brokers use the first that fits to reach each other; to settle that, %s on every broker", name, remedy)
	}
	if !alone {
		l.warnIfUnreachable(chosen)
	}
	return chosen.Name
}

// warnIfUnreachable looks for a loopback address in a cluster that spans
// machines. With etcd on loopback too, the peers may well be on this one.
func (l *loader) warnIfUnreachable(listener Listener) {
	bound := listener.bound()
	public := endpoint{host: listener.AdvertisedHost}
	remote := slices.ContainsFunc(l.Etcd.Endpoints, func(e string) bool { return !(endpoint{host: etcdURL(e).Hostname()}).loopback() })
	switch {
	case public.loopback() && remote:
		l.warnf("other brokers are told to reach this one at %s, which works only from this machine, and etcd is on another; "+
			"write listeners=%s://:%d and %s=%[2]s://HOST:%[3]d with a HOST that they can reach, or name another listener in %[5]s",
			public.host, listener.Name, bound.port, advertisedKey, interBrokerKey)
	case !public.loopback() && bound.loopback() && l.isSet(listenersKey):
		l.warnf("other brokers are told to reach this one at %s, but its %s listener accepts only this machine; write listeners=%[2]s://:%d",
			public.host, listener.Name, bound.port)
	}
}
