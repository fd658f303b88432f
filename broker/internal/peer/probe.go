package peer

import (
	"context"
	"encoding/json"
	"fmt"

	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/firn/firn/broker/internal/meta"
)

// ProbeKey is the API key of the private request with which brokers ask each
// other what etcd cannot tell them. It has only version 0.
const ProbeKey int16 = 18001

// Sight is what one process sees of the cluster and of its own logs. The JSON
// names are a wire format.
type Sight struct {
	Cluster string `json:"cluster"`
	Broker  int32  `json:"broker"`
	Start   int64  `json:"start"`
	// Present holds the brokers that are live, or still named as a leader, at Revision.
	Revision int64   `json:"revision"`
	Present  []int32 `json:"present"`
	// Logs holds the logs of the topics that were asked for, except those that are
	// offline for the moment.
	Logs []Log `json:"logs"`
	// ErrorCode is all that a probe gets if it is refused.
	ErrorCode int16 `json:"error_code,omitzero"`
}

// Log is where a replica ends. Both are -1 for one that is damaged.
type Log struct {
	Topic     meta.TopicID `json:"topic"`
	Index     int32        `json:"index"`
	LastEpoch int32        `json:"last_epoch"`
	End       int64        `json:"end"`
}

// Probe asks the very process that b stands for.
func (d Dialer) Probe(ctx context.Context, cluster string, b *meta.Broker, topics []meta.TopicID) (Sight, error) {
	conn, err := d.Dial(ctx, b)
	if err != nil {
		return Sight{}, err
	}
	defer conn.Close()
	var resp ProbeResponse
	if err := conn.Do(ctx, &ProbeRequest{Topics: topics}, &resp); err != nil {
		return Sight{}, err
	}
	if err := kerr.ErrorForCode(resp.Sight.ErrorCode); err != nil {
		return Sight{}, fmt.Errorf("probe broker %d: %w; give this broker's principal ClusterAction, or list it in super.users", b.ID, err)
	}
	if s := resp.Sight; s.Cluster != cluster || s.Broker != b.ID || s.Start != b.Start {
		return Sight{}, fmt.Errorf("another process answers at broker %d's address: broker %d of cluster %s", b.ID, s.Broker, s.Cluster)
	}
	return resp.Sight, nil
}

// ProbeRequest is, on the wire, an array of topic ids.
type ProbeRequest struct {
	probe
	Topics []meta.TopicID
}

// ProbeResponse is, on the wire, JSON.
type ProbeResponse struct {
	probe
	Sight Sight
}

type probe struct{}

func (probe) Key() int16                  { return ProbeKey }
func (probe) MaxVersion() int16           { return 0 }
func (probe) GetVersion() int16           { return 0 }
func (probe) SetVersion(int16)            {}
func (probe) IsFlexible() bool            { return false }
func (probe) RequestKind() kmsg.Request   { return new(ProbeRequest) }
func (probe) ResponseKind() kmsg.Response { return new(ProbeResponse) }

// AppendTo implements [kmsg.Request].
func (r *ProbeRequest) AppendTo(dst []byte) []byte {
	dst = kbin.AppendArrayLen(dst, len(r.Topics))
	for _, id := range r.Topics {
		dst = kbin.AppendUuid(dst, id)
	}
	return dst
}

// ReadFrom implements [kmsg.Request].
func (r *ProbeRequest) ReadFrom(src []byte) error {
	in := kbin.Reader{Src: src}
	for n := in.ArrayLen(); n > 0 && in.Ok(); n-- {
		r.Topics = append(r.Topics, in.Uuid())
	}
	return in.Complete()
}

// AppendTo implements [kmsg.Response].
func (r *ProbeResponse) AppendTo(dst []byte) []byte {
	body, err := json.Marshal(r.Sight)
	if err != nil {
		return nil
	}
	return append(dst, body...)
}

// ReadFrom implements [kmsg.Response].
func (r *ProbeResponse) ReadFrom(src []byte) error { return json.Unmarshal(src, &r.Sight) }
