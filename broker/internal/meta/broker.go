package meta

import (
	"maps"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
)

// Member names one incarnation of a broker: a stretch of its life through
// which it has lost nothing that it wrote.
type Member struct {
	ID          int32 `json:"id"`
	Incarnation int64 `json:"incarnation"`
}

// NoLeader is the Leader of a partition that has none.
var NoLeader = Member{ID: NoBroker}

// Endpoint is where clients reach one listener.
type Endpoint struct {
	Host string `json:"host"`
	Port int32  `json:"port"`
}

// Broker is a registration, which outlives the process that made it.
type Broker struct {
	ID          int32
	Incarnation int64
	Start       int64 // rises with every process, clean restarts included
	Rack        string
	Endpoints   map[string]Endpoint // by listener name
	Directories []string            // ids of its log dirs, sorted
	Formats     map[string]int      // the newest version that it reads, by format
	Live        bool
	Stopping    bool  // live, and handing its partitions over
	Lease       int64 // what keeps it live

	revision, liveRevision int64
}

// Member returns the broker's current incarnation.
func (b *Broker) Member() Member { return Member{ID: b.ID, Incarnation: b.Incarnation} }

// Active reports whether b is live and not stopping. A nil broker is not.
func (b *Broker) Active() bool { return b != nil && b.Live && !b.Stopping }

// SharesDirectory reports whether b registered any of these log dirs. A log
// dir is locked while in use, so whoever holds one knows that b's process ended.
func (b *Broker) SharesDirectory(directories []string) bool {
	return slices.ContainsFunc(directories, func(d string) bool { return slices.Contains(b.Directories, d) })
}

// Registration is what a starting broker says of itself.
type Registration struct {
	NodeID      int32
	Rack        string
	Endpoints   map[string]Endpoint // by listener name
	Directories []string            // ids of its log dirs
	// CleanStart is the Start of the last process on these directories, if it
	// stopped with everything synced; 0 after a crash or if they are new. A disk
	// that is restored from a copy names an earlier process than the registered one.
	CleanStart int64
	// Formats gives the newest version that it reads of each format that other
	// packages own. The version of the etcd layout is added.
	Formats map[string]int
}

// Register starts a new process of a broker, which ends every leadership of
// the process before. The caller has made sure that that one is gone.
func (im *Image) Register(r Registration, lease int64) (*Broker, Change) {
	old := im.Broker(r.NodeID)
	if old == nil {
		old = &Broker{ID: r.NodeID}
	}
	// The revision keeps starts unique even if a registration is removed.
	start := max(old.Start, im.Revision) + 1
	v := brokerValue{
		Incarnation: start,
		Start:       start,
		Rack:        r.Rack,
		Endpoints:   r.Endpoints,
		Directories: slices.Sorted(slices.Values(r.Directories)),
		Formats:     map[string]int{formatName: FormatVersion},
	}
	maps.Copy(v.Formats, r.Formats)
	if r.CleanStart != 0 && r.CleanStart == old.Start && slices.Equal(v.Directories, old.Directories) {
		v.Incarnation = old.Incarnation
	}
	c := im.Revive(old, lease)
	c.put(brokerKey(r.NodeID), v)
	return v.broker(r.NodeID), c
}

// Revive makes b live under a new lease, and moves the controller's key to
// that lease too if b still holds it.
func (im *Image) Revive(b *Broker, lease int64) Change {
	var c Change
	c.require(brokerKey(b.ID), b.revision)
	c.require(liveKey(b.ID), b.liveRevision)
	c.putLeased(liveKey(b.ID), liveValue{}, lease)
	if im.Controller == b.ID {
		c.require(controllerKey, im.controllerRevision)
		c.putLeased(controllerKey, controllerValue{ID: b.ID}, lease)
	}
	return c
}

// Campaign makes the live broker b controller, if there is none.
func (b *Broker) Campaign() Change {
	var c Change
	c.require(controllerKey, 0)
	c.require(liveKey(b.ID), b.liveRevision)
	c.putLeased(controllerKey, controllerValue{ID: b.ID}, b.Lease)
	return c
}

// Resign takes the controller's key from the broker that holds it in im.
func (im *Image) Resign() Change {
	var c Change
	c.require(controllerKey, im.controllerRevision)
	c.Writes = append(c.Writes, Write{Op: Delete, Key: controllerKey})
	return c
}

// Stop marks the live broker b as stopping, for as long as its lease lasts.
func (b *Broker) Stop() Change {
	var c Change
	c.require(liveKey(b.ID), b.liveRevision)
	c.putLeased(liveKey(b.ID), liveValue{Stopping: true}, b.Lease)
	return c
}

// Unregister forgets a broker that is down and holds no replica, and its settings. Of
// one that a restore waits for, it gives up the disks.
func (im *Image) Unregister(id int32) (Change, error) {
	if slices.Contains(im.Awaited(), id) {
		return im.giveUp(id), nil
	}
	var c Change
	if err := im.CheckSettled(); err != nil {
		return c, err
	}
	b := im.Broker(id)
	if b == nil {
		return c, Refuse(kerr.BrokerIDNotRegistered, "broker %d is not registered", id)
	}
	if b.Live {
		return c, Refuse(kerr.InvalidRequest, "broker %d is running: drain it and stop it first", id)
	}
	for _, t := range im.topics {
		if i := slices.IndexFunc(t.Partitions, func(p *Partition) bool { return slices.Contains(p.Replicas, id) }); i >= 0 {
			return c, Refuse(kerr.InvalidRequest, "broker %d still holds replicas, such as %s-%d: drain it first", id, t.Name, i)
		}
	}
	c.require(brokerKey(id), b.revision)
	c.require(liveKey(id), 0)
	c.require(catalogKey, im.CatalogRevision) // it has gained no replica since
	c.Writes = append(c.Writes, Write{Op: Delete, Key: brokerKey(id)}, Write{Op: Delete, Key: settingsKey(id)})
	return c, nil
}
