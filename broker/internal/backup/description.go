package backup

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"slices"

	"github.com/firn/firn/broker/internal/meta"
	"github.com/firn/firn/tier"
)

// FormatVersion is that of the descriptions that this build writes.
// docs/metadata.md describes it.
const FormatVersion = tier.DescriptionVersion

// Description holds nothing that changes without the catalog's revision, so
// any two of one revision are the same, whoever wrote them.
type Description struct {
	Version    int    `json:"version"`
	ClusterID  string `json:"cluster_id"`
	Generation int32  `json:"generation"`
	Revision   int64  `json:"revision"`
	// CopyOf is set by a restore, to the era of the description that a broker wrote.
	CopyOf     meta.Era    `json:"copy_of,omitzero"`
	Topics     []Topic     `json:"topics"`
	Tombstones []Tombstone `json:"tombstones"`
	// Defaults are the settings that were given to all brokers at run time.
	Defaults map[string]string `json:"defaults,omitempty"`
	// Users are left out: whoever reads the bucket must not get to guess at passwords.
	ACLs   []meta.ACLText `json:"acls,omitempty"`
	Quotas []Quota        `json:"quotas,omitempty"`
}

// Topic is a topic in a Description. Its Config has only what was set on it.
type Topic struct {
	ID         meta.TopicID      `json:"id"`
	Name       string            `json:"name"`
	Partitions int               `json:"partitions"`
	Replicas   [][]int32         `json:"replicas"`
	Config     map[string]string `json:"config,omitempty"`
}

// Tombstone is a deleted topic, of which the bucket may still hold objects.
type Tombstone struct {
	ID       meta.TopicID `json:"id"`
	Name     string       `json:"name"`
	Revision int64        `json:"revision"`
}

// Quota is the limits of one entity.
type Quota struct {
	User     meta.QuotaName `json:"user,omitzero"`
	ClientID meta.QuotaName `json:"client_id,omitzero"`
	Limits   meta.Quota     `json:"limits"`
}

// Logs returns the ids of the topic's partitions, in order.
func (t Topic) Logs() []tier.ID {
	ids := make([]tier.ID, t.Partitions)
	for i := range ids {
		ids[i] = tier.ID{Topic: t.Name, TopicID: t.ID, Partition: int32(i)}
	}
	return ids
}

// checksumField begins a description's last member, which covers the bytes before it.
const checksumField = `,"crc32c":`

func withChecksum(members []byte) []byte {
	return fmt.Appendf(slices.Clip(members), checksumField+"%d}", crc32.Checksum(members, crc32.MakeTable(crc32.Castagnoli)))
}

// checksumAt returns where that member begins, or -1. One whose name is damaged is known by its value.
func checksumAt(body []byte) int {
	if at := bytes.LastIndex(body, []byte(checksumField)); at >= 0 {
		return at
	}
	value := bytes.LastIndexByte(body, ':') + 1
	if at := value - len(checksumField); at >= 0 && bytes.Equal(body[value:], withChecksum(body[:at])[value:]) {
		return at
	}
	return -1
}

// Encode returns the object's bytes.
func (d Description) Encode() ([]byte, error) {
	body, err := json.Marshal(d)
	return withChecksum(bytes.TrimSuffix(body, []byte("}"))), err
}

// DecodeDescription refuses what no broker would have written, even where there is no
// checksum to go by: the names go on to become paths and keys.
func DecodeDescription(body []byte) (d Description, err error) {
	if at := checksumAt(body); at >= 0 && !bytes.Equal(body, withChecksum(body[:at])) {
		return Description{}, errors.New("wrong checksum")
	}
	if err := json.Unmarshal(body, &d); err != nil {
		return Description{}, err
	}
	if d.Version < 1 || d.Version > FormatVersion || d.Topics == nil {
		return Description{}, errors.New("it is not a description of a cluster")
	}
	names, ids := map[string]bool{}, map[meta.TopicID]bool{{}: true}
	for _, t := range d.Topics {
		switch err := meta.CheckName(t.Name); {
		case err != nil:
			return Description{}, err
		case names[t.Name] || ids[t.ID]:
			return Description{}, fmt.Errorf("topic %q has no name and id of its own", t.Name)
		case t.Partitions < 1 || t.Partitions != len(t.Replicas):
			return Description{}, fmt.Errorf("topic %q has %d partitions, and replicas for %d", t.Name, t.Partitions, len(t.Replicas))
		}
		names[t.Name], ids[t.ID] = true, true
	}
	for _, t := range d.Tombstones {
		if ids[t.ID] {
			return Description{}, fmt.Errorf("deleted topic %q has no id of its own", t.Name)
		}
	}
	return d, nil
}

func encodeDescription(im *meta.Image) ([]byte, error) {
	d := Description{
		Version:    FormatVersion,
		ClusterID:  im.Cluster.ID,
		Generation: im.Cluster.Generation,
		Revision:   im.CatalogRevision,
		Topics:     []Topic{},
		Tombstones: []Tombstone{},
		Defaults:   im.BrokerConfig(meta.NoBroker),
	}
	for _, t := range im.Topics() {
		replicas := make([][]int32, len(t.Partitions))
		for i, p := range t.Partitions {
			replicas[i] = p.Intended()
		}
		d.Topics = append(d.Topics, Topic{ID: t.ID, Name: t.Name, Partitions: len(replicas), Replicas: replicas, Config: t.Config})
	}
	for _, t := range im.Tombstones() {
		d.Tombstones = append(d.Tombstones, Tombstone(t))
	}
	for a := range im.ACLs().All() {
		d.ACLs = append(d.ACLs, a.Text())
	}
	for e, limits := range im.Quotas().All() {
		d.Quotas = append(d.Quotas, Quota{User: e.User, ClientID: e.ClientID, Limits: limits})
	}
	return d.Encode()
}
