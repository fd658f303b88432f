package meta

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
)

// Event is a key as etcd reports it, in a load or a watch.
type Event struct {
	Key      string // relative to the cluster's prefix
	Value    []byte
	Deleted  bool
	Created  int64
	Revision int64
	Lease    int64
}

// decode reads the value into v, which a deletion leaves as it is. It returns
// the revision that a [Condition] on the key must now name.
func (e Event) decode(v any) (int64, error) {
	if e.Deleted {
		return 0, nil
	}
	return e.Revision, json.Unmarshal(e.Value, v)
}

// Apply returns the image at revision, given the events of whole transactions
// since im, in order. It copies only the path to what changed. Keys that it
// does not know are skipped.
func (im *Image) Apply(events []Event, revision int64) (*Image, error) {
	b := newBuilder(im, revision)
	// The version comes first, as it says whether the rest can be read. The
	// partitions come last, when it is known which topics and brokers remain.
	for phase := range 3 {
		for _, e := range events {
			dir, rest, _ := strings.Cut(e.Key, "/")
			if phaseOf(dir) != phase {
				continue
			}
			if err := b.apply(dir, rest, e); err != nil {
				return nil, fmt.Errorf("key %s: %w", e.Key, err)
			}
		}
	}
	return b.finish()
}

func phaseOf(dir string) int {
	switch dir {
	case clusterKey, restoreKey:
		return 0
	case partitionsDir:
		return 2
	}
	return 1
}

// Reload returns the image of a fresh load of every key. It shares with im
// whatever is unchanged, as if the events between them had been applied, and
// fails if no events could have led from im to these keys.
func (im *Image) Reload(keys []Event, revision int64) (*Image, error) {
	next, err := Empty().Apply(keys, revision)
	if err != nil {
		return nil, err
	}
	if lost := im.lostIn(next); lost != "" {
		return nil, fmt.Errorf("%s went back, so etcd was emptied or restored from a backup; "+
			"bring back its latest data before starting brokers again"+KeepDisksAdvice, lost)
	}
	for i, b := range next.brokers {
		if old := im.Broker(b.ID); old != nil && old.revision == b.revision && old.liveRevision == b.liveRevision {
			next.brokers[i] = old
		}
	}
	for i, t := range next.topicsByID {
		if old := im.TopicByID(t.ID); old != nil && t.share(old) {
			j, _ := slices.BinarySearchFunc(next.topics, t.Name, compareName)
			next.topicsByID[i], next.topics[j] = old, old
		}
	}
	if next.acls.revision == im.acls.revision {
		next.acls = im.acls
	}
	if next.users.revision == im.users.revision {
		next.users = im.users
	}
	if next.quotas.revision == im.quotas.revision {
		next.quotas = im.quotas
	}
	return next, nil
}

// lostIn names something that only moves forward and that next has an older
// state of, if there is any. A restore can raise etcd's revision, but not a key's.
func (im *Image) lostIn(next *Image) string {
	switch {
	case next.acls.revision < im.acls.revision:
		return "the list of ACLs"
	case next.users.revision < im.users.revision:
		return "the list of users"
	case next.quotas.revision < im.quotas.revision:
		return "the list of quotas"
	case next.CatalogRevision < im.CatalogRevision:
		return "the list of topics"
	case next.producersRevision < im.producersRevision:
		return "the count of producer ids"
	}
	for _, t := range next.topics {
		old := im.TopicByID(t.ID)
		for i, p := range t.Partitions {
			was := old.Partition(int32(i))
			if was != nil && (p.stateRevision < was.stateRevision || p.pointerRevision < was.pointerRevision || p.startRevision < was.startRevision) {
				return fmt.Sprintf("partition %s-%d", t.Name, i)
			}
		}
	}
	return ""
}

// share takes over old's unchanged partitions, and reports whether t is the same as old.
func (t *Topic) share(old *Topic) bool {
	for i, p := range t.Partitions {
		was := old.Partition(int32(i))
		if was != nil && was.Leader == p.Leader && was.stateRevision == p.stateRevision &&
			was.pointerRevision == p.pointerRevision && was.startRevision == p.startRevision {
			t.Partitions[i] = was
		}
	}
	return t.Revision == old.Revision && slices.Equal(t.Partitions, old.Partitions)
}

func (b *builder) apply(dir, rest string, e Event) (err error) {
	switch dir {
	case clusterKey:
		return b.applyCluster(e)
	case restoreKey:
		return b.applyRestore(e)
	case keptKey:
		return b.applyKept(e)
	case catalogKey:
		b.CatalogRevision = e.Revision
	case controllerKey:
		v := controllerValue{ID: NoBroker}
		b.controllerRevision, err = e.decode(&v)
		b.Controller, b.RolesRevision = v.ID, b.Revision
	case producerIDsKey:
		b.producersRevision, err = e.decode(&b.producerIDs)
	case brokersDir:
		return b.applyBroker(rest, e)
	case liveDir:
		return b.applyLive(rest, e)
	case settingsDir:
		return b.applySettings(rest, e)
	case groupSettingsKey:
		return b.applyGroupSettings(e)
	case topicsDir:
		return b.applyTopic(rest, e)
	case tombstonesDir:
		return b.applyTombstone(rest, e)
	case partitionsDir:
		return b.applyPartition(rest, e)
	case aclsDir:
		b.acls = new(*b.acls)
		return b.acls.apply(e, parseACL)
	case usersDir:
		b.users = new(*b.users)
		return b.users.apply(e, parseUserName)
	case quotasDir:
		b.quotas = new(*b.quotas)
		return b.quotas.apply(e, parseEntity)
	}
	return err
}

func (b *builder) applyCluster(e Event) error {
	var v clusterValue
	_, err := e.decode(&v)
	if v.Version > FormatVersion {
		return fmt.Errorf("the metadata has format version %d and this build reads up to %d: run a newer Firn", v.Version, FormatVersion)
	}
	b.Cluster = Cluster{ID: v.ID, Generation: v.Generation}
	return err
}

func (b *builder) applyBroker(number string, e Event) error {
	id, err := parseNumber(number)
	if err != nil {
		return err
	}
	var v brokerValue
	revision, err := e.decode(&v)
	if err != nil {
		return err
	}
	next := v.broker(id)
	next.revision = revision
	if old := b.Broker(id); old != nil {
		next.Live, next.Stopping, next.Lease, next.liveRevision = old.Live, old.Stopping, old.Lease, old.liveRevision
	}
	b.setBroker(next)
	b.registered = true
	return nil
}

func (b *builder) applyLive(number string, e Event) error {
	id, err := parseNumber(number)
	if err != nil {
		return err
	}
	next := Broker{ID: id}
	if old := b.Broker(id); old != nil {
		next = *old
	}
	var v liveValue
	next.liveRevision, err = e.decode(&v)
	next.Live, next.Stopping, next.Lease = !e.Deleted, v.Stopping, e.Lease
	b.setBroker(&next)
	return err
}

func (b *builder) applyTopic(folded string, e Event) error {
	b.RolesRevision = b.Revision
	if e.Deleted {
		b.removeTopic(folded)
		return nil
	}
	var v topicValue
	if _, err := e.decode(&v); err != nil {
		return err
	}
	t := b.editTopic(v.ID)
	if t == nil {
		if other := b.Topic(v.Name); other != nil {
			return fmt.Errorf("topic %s has the id %s, and cannot have %s too", v.Name, other.ID, v.ID)
		}
		t = &Topic{ID: v.ID, Name: v.Name, Created: e.Created, folded: folded}
		b.setTopic(t)
	}
	if v.Partitions < len(t.Partitions) || v.Partitions > maxPartitions {
		return fmt.Errorf("a topic of %d partitions cannot come to have %d", len(t.Partitions), v.Partitions)
	}
	t.Config, t.Revision = v.Config, e.Revision
	t.Partitions = append(t.Partitions, make([]*Partition, v.Partitions-len(t.Partitions))...)
	return nil
}

func (b *builder) applyTombstone(text string, e Event) error {
	var id TopicID
	var v tombstoneValue
	revision, err := e.decode(&v)
	if err := errors.Join(err, id.UnmarshalText([]byte(text))); err != nil {
		return err
	}
	b.setTombstone(Tombstone{ID: id, Name: v.Name, Revision: revision})
	return nil
}

func (b *builder) applyPartition(path string, e Event) error {
	text, path, _ := strings.Cut(path, "/")
	kind, number, _ := strings.Cut(path, "/")
	if kind != placedKind && kind != stateKind && kind != pointerKind && kind != startKind {
		return nil
	}
	var id TopicID
	index, err := parseNumber(number)
	if err := errors.Join(err, id.UnmarshalText([]byte(text))); err != nil {
		return err
	}
	t := b.editTopic(id)
	switch {
	case t == nil: // deleted by these events
		return nil
	case e.Deleted:
		return fmt.Errorf("deleted while topic %s exists", t.Name)
	case kind == placedKind:
		return b.applyPlaced(t, int(index), e)
	case t.Partition(index) == nil: // placements come first, in time and in key order
		return fmt.Errorf("topic %s has no such partition", t.Name)
	}
	p := *t.Partitions[index]
	t.Partitions[index] = &p
	return b.applyField(&p, kind, e)
}

func (b *builder) applyPlaced(t *Topic, first int, e Event) error {
	var v placedValue
	if _, err := e.decode(&v); err != nil {
		return err
	}
	if len(v.ISR) != len(v.Replicas) || first+len(v.Replicas) > len(t.Partitions) {
		return fmt.Errorf("%d replica sets and %d ISRs do not fit topic %s", len(v.Replicas), len(v.ISR), t.Name)
	}
	if first == 0 {
		t.placedRevision = e.Revision
	}
	for i := range v.Replicas {
		t.Partitions[first+i] = new(Partition)
		b.setState(t.Partitions[first+i], v.state(i))
	}
	return nil
}

func (b *builder) applyField(p *Partition, kind string, e Event) (err error) {
	switch kind {
	case stateKind:
		var v stateValue
		p.stateRevision, err = e.decode(&v)
		b.setState(p, v)
	case pointerKind:
		p.Pointer = Pointer{}
		p.pointerRevision, err = e.decode(&p.Pointer)
	case startKind:
		var v startValue
		p.startRevision, err = e.decode(&v)
		p.LogStart = v.Offset
	}
	return err
}
