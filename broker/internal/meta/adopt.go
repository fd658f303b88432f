package meta

import "slices"

// Fits reports whether a topic can have such a partition. A directory can have any name.
func (c Copy) Fits() bool {
	return CheckName(c.Topic) == nil && c.Index >= 0 && c.Index < maxPartitions
}

// NameKey is the same for topics that cannot exist together.
func (c Copy) NameKey() string { return foldName(c.Topic) }

// Namesake returns the topic that keeps any other from having that name, or nil.
func (im *Image) Namesake(name string) *Topic {
	folded := foldName(name)
	if i := slices.IndexFunc(im.topics, func(t *Topic) bool { return t.folded == folded }); i >= 0 {
		return im.topics[i]
	}
	return nil
}

// keep makes c hold only for the image's controller, and until the kept disks are settled.
func (im *Image) keep(c Change) Change {
	c.require(controllerKey, im.controllerRevision)
	c.require(keptKey, im.kept.revision)
	return c
}

// Displace takes a topic out for one of its name that a kept disk holds. Unless it is known
// to have been deleted it gets no tombstone, so its objects and directories stay.
func (im *Image) Displace(t *Topic, deleted bool) Change {
	c := t.Delete()
	if !deleted {
		c.Writes = slices.DeleteFunc(c.Writes, func(w Write) bool { return w.Key == tombstoneKey(t.ID) })
	}
	return im.keep(c)
}

// Adopt takes t, which need not exist, some of the way to that many partitions. They begin
// as a restore leaves any, with former(index) for their replicas.
func (im *Image) Adopt(t *Topic, partitions int, former func(index int) []int32) Change {
	have := len(t.Partitions)
	v := placedValue{Epoch: im.Cluster.FirstEpoch(), Restored: true}
	for index := have; index < min(partitions, have+placedRun); index++ {
		v.Replicas, v.ISR = append(v.Replicas, former(index)), append(v.ISR, nil)
	}
	c := t.rewrite(have+len(v.Replicas), t.Config)
	c.put(partitionKey(t.ID, placedKind, int32(have)), v)
	return im.keep(c)
}

// A Lodging gives a restored partition to the brokers whose disks hold it, if any do, and
// says what the bucket has of it.
type Lodging struct {
	Transition
	Pointer  Pointer
	LogStart int64
}

// KeptMember stands in an ISR for what a broker's disk held before the restore. That
// incarnation is over, so it only says whom the first election waits for.
func KeptMember(id int32) Member { return Member{ID: id} }

// AwaitsKept reports whether p has had no leader since it was lodged.
func (p *Partition) AwaitsKept() bool { return len(p.ISR) > 0 && p.ISR[0] == KeptMember(p.ISR[0].ID) }

// Lodge returns the changes that make the lodgings. Each of those is made whole or not at all.
func (im *Image) Lodge(lodgings []Lodging) (changes []Change, _ error) {
	for _, l := range lodgings {
		c, err := im.transit(l.Transition)
		if err != nil {
			return nil, err
		}
		if l.Pointer != l.Base().Pointer {
			c.put(partitionKey(l.Topic.ID, pointerKind, l.Partition), l.Pointer)
		}
		if l.LogStart > l.Base().LogStart {
			c.put(partitionKey(l.Topic.ID, startKind, l.Partition), startValue{Offset: l.LogStart})
		}
		if len(changes) == 0 || !changes[len(changes)-1].merge(c) {
			changes = append(changes, im.keep(c))
		}
	}
	return changes, nil
}

// Settle ends Keeping, and drops the reports. It rests on the catalog as im has it.
func (im *Image) Settle() Change {
	v := keptValue{GivenUp: im.kept.GivenUp, Settled: true}
	// Nothing else creates a topic once a broker has reported.
	reported := im.Revision
	for _, r := range im.kept.reports {
		reported = min(reported, r.revision)
	}
	for _, t := range im.topics {
		if t.Created > reported && !Internal(t.Name) {
			v.Adopted = append(v.Adopted, t.ID)
		}
	}
	var c Change
	c.require(catalogKey, im.CatalogRevision)
	c.Writes = append(c.Writes, Write{Op: DeletePrefix, Key: keptKey + "/"})
	c.put(keptKey, v)
	c.touchCatalog()
	return im.keep(c)
}

// Adopted returns the topics that were found only on kept disks, and whose settings nobody
// has changed since.
func (im *Image) Adopted() (topics []*Topic) {
	for _, id := range im.kept.Adopted {
		if t := im.TopicByID(id); t != nil && t.Revision <= im.kept.revision {
			topics = append(topics, t)
		}
	}
	return topics
}
