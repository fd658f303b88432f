// Package meta is the cluster's state as immutable values, the keys and values
// that hold it in etcd, and the changes that can be made to it. It does no I/O.
//
// An [Image] is the state at one etcd revision. Its methods plan a [Change],
// which names the keys that it relied on; package cluster commits the change
// and feeds what etcd reports to [Image.Apply]. Nothing reachable from an
// Image may be modified.
package meta

import (
	"bytes"
	"cmp"
	"slices"
	"strings"
)

// NoBroker stands where a broker id is absent.
const NoBroker int32 = -1

// Image is the cluster at one etcd revision. Topics, partitions and brokers
// that did not change keep their address from one image to the next.
type Image struct {
	Revision   int64
	Cluster    Cluster
	Restore    *Restore // nil unless this generation came from the bucket
	Controller int32    // NoBroker between two controllers

	// CatalogRevision is that of the last change to users, or to what a cluster
	// description shows: topics, their replicas and settings, tombstones, ACLs and quotas.
	CatalogRevision int64
	// RolesRevision moves with brokers, settings and partitions' states, and stands
	// still through the far more frequent pointers and log starts.
	RolesRevision int64

	brokers    []*Broker   // by id
	topics     []*Topic    // by name
	topicsByID []*Topic    // the same topics, by id
	tombstones []Tombstone // by id

	settings              map[int32]liveSettings // by broker id, or NoBroker
	groupSettings         groupSettingsValue
	groupSettingsRevision int64

	acls   *ACLs
	users  *Users
	quotas *Quotas

	kept keeping

	controllerRevision int64
	producerIDs        producerIDsValue
	producersRevision  int64
}

// Empty returns the image of an etcd that holds nothing.
func Empty() *Image {
	return &Image{Controller: NoBroker, acls: new(ACLs), users: new(Users), quotas: new(Quotas)}
}

// Topic returns the topic of that name, or nil.
func (im *Image) Topic(name string) *Topic {
	if i, ok := slices.BinarySearchFunc(im.topics, name, compareName); ok {
		return im.topics[i]
	}
	return nil
}

// TopicByID returns the topic with that id, or nil.
func (im *Image) TopicByID(id TopicID) *Topic {
	if i, ok := slices.BinarySearchFunc(im.topicsByID, id, compareID); ok {
		return im.topicsByID[i]
	}
	return nil
}

// Topics returns every topic, in order of name.
func (im *Image) Topics() []*Topic { return im.topics }

// Broker returns the broker registered under id, live or not, or nil.
func (im *Image) Broker(id int32) *Broker {
	if i, ok := slices.BinarySearchFunc(im.brokers, id, compareBroker); ok {
		return im.brokers[i]
	}
	return nil
}

// Brokers returns every registered broker, live or not, in order of id.
func (im *Image) Brokers() []*Broker { return im.brokers }

// LiveBrokers returns the brokers that hold a lease, in order of id.
func (im *Image) LiveBrokers() []*Broker {
	return slices.DeleteFunc(slices.Clone(im.brokers), func(b *Broker) bool { return !b.Live })
}

// Live reports whether m's broker is up, and still in that incarnation.
func (im *Image) Live(m Member) bool {
	b := im.Broker(m.ID)
	return b != nil && b.Live && b.Incarnation == m.Incarnation
}

// Active reports whether m is live and not stopping, as it must be to become a
// leader or to enter an ISR.
func (im *Image) Active(m Member) bool {
	b := im.Broker(m.ID)
	return b.Active() && b.Incarnation == m.Incarnation
}

// Tombstones returns the deleted topics that may still have objects.
func (im *Image) Tombstones() []Tombstone { return im.tombstones }

// Deleted reports whether the topic has a tombstone.
func (im *Image) Deleted(id TopicID) bool {
	_, ok := slices.BinarySearchFunc(im.tombstones, id, compareTombstone)
	return ok
}

func compareName(t *Topic, name string) int        { return strings.Compare(t.Name, name) }
func compareID(t *Topic, id TopicID) int           { return bytes.Compare(t.ID[:], id[:]) }
func compareTombstone(t Tombstone, id TopicID) int { return bytes.Compare(t.ID[:], id[:]) }
func compareBroker(b *Broker, id int32) int        { return cmp.Compare(b.ID, id) }
