package meta

import (
	"fmt"
	"strconv"
)

// The layouts of keys and values, which docs/metadata.md describes.
const (
	// FormatVersion is the newest that this build reads. Only a restored cluster has it.
	FormatVersion = 2
	// newClusterVersion lacks only what a restore writes, so earlier builds can join.
	newClusterVersion = 1
)

// formatName is the layout's name among [Broker.Formats].
const formatName = "metadata"

// Keys, and the first segments of keys.
const (
	clusterKey       = "cluster"
	restoreKey       = "restore"
	keptKey          = "kept"
	catalogKey       = "catalog"
	controllerKey    = "controller"
	producerIDsKey   = "producer-ids"
	groupSettingsKey = "group-settings"
	brokersDir       = "brokers"
	liveDir          = "live"
	settingsDir      = "settings"
	topicsDir        = "topics"
	tombstonesDir    = "tombstones"
	partitionsDir    = "partitions"
	aclsDir          = "acls"
	usersDir         = "users"
	quotasDir        = "quotas"
)

// What a key under partitionsDir holds.
const (
	placedKind  = "placed"
	stateKind   = "state"
	pointerKind = "pointer"
	startKind   = "start"
)

func brokerKey(id int32) string          { return brokersDir + "/" + strconv.Itoa(int(id)) }
func liveKey(id int32) string            { return liveDir + "/" + strconv.Itoa(int(id)) }
func tombstoneKey(id TopicID) string     { return tombstonesDir + "/" + id.String() }
func partitionsPrefix(id TopicID) string { return partitionsDir + "/" + id.String() + "/" }

// allBrokers stands for a broker's id in the key of the settings that all share.
const allBrokers = "default"

func settingsKey(id int32) string {
	if id == NoBroker {
		return settingsDir + "/" + allBrokers
	}
	return settingsDir + "/" + strconv.Itoa(int(id))
}

// topicKey is the same for names that collide, so etcd admits only one of them.
func topicKey(name string) string { return topicsDir + "/" + foldName(name) }

func partitionKey(id TopicID, kind string, index int32) string {
	return partitionsPrefix(id) + kind + "/" + strconv.Itoa(int(index))
}

func parseNumber(s string) (int32, error) {
	n, err := strconv.ParseUint(s, 10, 31)
	if err != nil {
		return 0, fmt.Errorf("%q is not a broker's or partition's number", s)
	}
	return int32(n), nil
}

type clusterValue struct {
	Version    int    `json:"version"`
	ID         string `json:"id"`
	Generation int32  `json:"generation"`
}

type controllerValue struct {
	ID int32 `json:"id"`
}

type producerIDsValue struct {
	Next int64 `json:"next"`
}

type brokerValue struct {
	Incarnation int64               `json:"incarnation"`
	Start       int64               `json:"start"`
	Rack        string              `json:"rack,omitempty"`
	Endpoints   map[string]Endpoint `json:"endpoints"`
	Directories []string            `json:"directories"`
	Formats     map[string]int      `json:"formats"`
}

func (v brokerValue) broker(id int32) *Broker {
	return &Broker{
		ID: id, Incarnation: v.Incarnation, Start: v.Start,
		Rack: v.Rack, Endpoints: v.Endpoints, Directories: v.Directories, Formats: v.Formats,
	}
}

type liveValue struct {
	Stopping bool `json:"stopping,omitempty"`
}

type settingsValue struct {
	Config map[string]string `json:"config,omitempty"`
}

type groupSettingsValue struct {
	Groups map[string]map[string]string `json:"groups,omitempty"`
}

type topicValue struct {
	ID         TopicID           `json:"id"`
	Name       string            `json:"name"`
	Partitions int               `json:"partitions"`
	Config     map[string]string `json:"config,omitempty"`
}

type tombstoneValue struct {
	Name string `json:"name"`
}

// placedValue is the first state of a run of partitions that were created
// together. A partition's own state key, once written, overrides it.
type placedValue struct {
	Epoch    int32                  `json:"epoch"`
	Replicas [][]int32              `json:"replicas"`
	ISR      [][]int32              `json:"isr"` // the first of each leads
	Brokers  map[int32]processValue `json:"brokers"`
	Restored bool                   `json:"restored,omitempty"` // Replicas are the former ones too
}

type processValue struct {
	Incarnation int64 `json:"incarnation"`
	Start       int64 `json:"start"`
}

func (v placedValue) state(i int) stateValue {
	state := stateValue{Replicas: v.Replicas[i], Epoch: v.Epoch}
	if v.Restored {
		state.Former = v.Replicas[i]
	}
	for _, id := range v.ISR[i] {
		state.ISR = append(state.ISR, Member{ID: id, Incarnation: v.Brokers[id].Incarnation})
	}
	if len(state.ISR) > 0 {
		state.Leader = &leaderValue{Member: state.ISR[0], Start: v.Brokers[state.ISR[0].ID].Start}
	}
	return state
}

type stateValue struct {
	Replicas  []int32      `json:"replicas"`
	Move      *Move        `json:"move,omitempty"`
	Leader    *leaderValue `json:"leader,omitempty"`
	Epoch     int32        `json:"epoch"`
	ISR       []Member     `json:"isr"`
	Electable []Member     `json:"electable,omitempty"`
	Former    []int32      `json:"former,omitempty"`
}

type leaderValue struct {
	Member
	Start int64 `json:"start"`
}

type startValue struct {
	Offset int64 `json:"offset"`
}
