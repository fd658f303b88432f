package integration

import (
	"fmt"
	"net"
	"path/filepath"
	"slices"
	"strconv"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/firn/firn/protocol"
)

func (w *wire) checkAPIVersions() {
	ask := func(version, answeredIn int16, software string) *kmsg.ApiVersionsResponse {
		w.post(&kmsg.ApiVersionsRequest{Version: version, ClientSoftwareName: software, ClientSoftwareVersion: "1.0"})
		resp := &kmsg.ApiVersionsResponse{Version: answeredIn}
		if !w.receive(resp) {
			w.t.Fatalf("the server hung up on version %d", version)
		}
		return resp
	}
	for _, version := range w.versions(kmsg.ApiVersions) {
		listed := ask(version, version, "wire").ApiKeys
		for _, ours := range protocol.NewTable().Versions() {
			if !slices.ContainsFunc(listed, func(theirs kmsg.ApiVersionsResponseApiKey) bool {
				return theirs.ApiKey == ours.ApiKey && theirs.MaxVersion >= ours.MaxVersion
			}) {
				w.t.Errorf("version %d does not list %+v", version, ours)
			}
		}
	}
	tooNew := ask(99, 0, "wire")
	w.expect("a version too new", outcome(tooNew.ErrorCode, ""), "UNSUPPORTED_VERSION")
	w.expect("what it lists", inWords(tooNew.ApiKeys, func(k kmsg.ApiVersionsResponseApiKey) string { return kmsg.NameForKey(k.ApiKey) }), "ApiVersions")
	w.expect("an illegal software name", outcome(ask(3, 3, "a b").ErrorCode, ""), "INVALID_REQUEST")
}

// metadataOf asks for topics without creating them, in the versions that can say so.
func metadataOf(version int16, topics ...string) *kmsg.MetadataRequest {
	req := &kmsg.MetadataRequest{Version: version, Topics: []kmsg.MetadataRequestTopic{}}
	for _, topic := range topics {
		req.Topics = append(req.Topics, kmsg.MetadataRequestTopic{Topic: &topic})
	}
	return req
}

func (w *wire) metadata(req *kmsg.MetadataRequest) string {
	w.t.Helper()
	return inWords(answerTo[*kmsg.MetadataResponse](w, req).Topics, func(t kmsg.MetadataResponseTopic) string {
		for _, p := range t.Partitions {
			w.expect("a partition", outcome(p.ErrorCode, fmt.Sprint(p.Leader, p.Replicas, p.ISR, p.OfflineReplicas)), "1 [1] [1] []")
		}
		return outcome(t.ErrorCode, fmt.Sprint(len(t.Partitions), " partitions"))
	})
}

func (w *wire) partitionsOf(topic string) func() string {
	return func() string { return w.metadata(metadataOf(12, topic)) }
}

func brokerInWords(id int32, host string, port int32) string {
	return fmt.Sprintf("%d at %s", id, net.JoinHostPort(host, strconv.Itoa(int(port))))
}

func (w *wire) brokers(version int16) string {
	w.t.Helper()
	return inWords(answerTo[*kmsg.MetadataResponse](w, metadataOf(version)).Brokers, func(b kmsg.MetadataResponseBroker) string {
		return brokerInWords(b.NodeID, b.Host, b.Port)
	})
}

func (w *wire) checkMetadata() {
	p := w.newTopic(2)
	lists := func(req *kmsg.MetadataRequest) bool {
		return slices.ContainsFunc(answerTo[*kmsg.MetadataResponse](w, req).Topics, func(t kmsg.MetadataResponseTopic) bool { return *t.Topic == p.topic })
	}
	for _, version := range w.versions(kmsg.Metadata) {
		v := " in " + atVersion(version)
		w.expect("brokers"+v, w.brokers(version), "1 at "+w.addr)
		w.expect("a topic twice"+v, w.metadata(metadataOf(version, p.topic, p.topic)), "2 partitions")
		if lists(metadataOf(version)) != (version == 0) || !lists(&kmsg.MetadataRequest{Version: version}) {
			w.t.Errorf("an empty list and a null one%s do not mean what they should", v)
		}
		resp := answerTo[*kmsg.MetadataResponse](w, metadataOf(version, p.topic))
		if topic := resp.Topics[0]; version >= 1 && resp.ControllerID != 1 || version >= 2 && len(*resp.ClusterID) != 22 ||
			version >= 7 && topic.Partitions[0].LeaderEpoch != 0 || version >= 10 && topic.TopicID != p.id || topic.IsInternal {
			w.t.Errorf("version %d: %+v", version, resp)
		}
	}
	byID := func(version int16, p wirePartition) string {
		return w.metadata(&kmsg.MetadataRequest{Version: version, Topics: []kmsg.MetadataRequestTopic{{TopicID: p.id}}})
	}
	w.expect("an id", byID(12, p), "2 partitions")
	w.expect("an unknown id", byID(12, absentPartition), "UNKNOWN_TOPIC_ID")
	w.expect("an unknown name", w.metadata(metadataOf(12, absentPartition.topic)), "UNKNOWN_TOPIC_OR_PARTITION")

	req := metadataOf(10, p.topic)
	req.IncludeClusterAuthorizedOperations, req.IncludeTopicAuthorizedOperations = true, true
	resp := answerTo[*kmsg.MetadataResponse](w, req)
	w.expect("allowed operations", fmt.Sprintf("%b %b", resp.AuthorizedOperations, resp.Topics[0].AuthorizedOperations), "1111110100000 110111111000")
}

func (w *wire) checkAutoCreation() {
	for _, version := range w.versions(kmsg.Metadata) {
		req := metadataOf(version, w.newName())
		if version >= 4 {
			w.expect("without leave in "+atVersion(version), w.metadata(req), "UNKNOWN_TOPIC_OR_PARTITION")
		}
		req.AllowAutoTopicCreation = true
		w.differs("with leave in "+atVersion(version), w.metadata(req), "1 partitions", "UNKNOWN_TOPIC_OR_PARTITION")
		w.expect("the first batch", w.write(w.served(*req.Topics[0].Topic, 1), draftOf(1)), "0")
	}
}

func (w *wire) describeCluster(version int16, endpoints int8) string {
	w.t.Helper()
	resp := answerTo[*kmsg.DescribeClusterResponse](w, &kmsg.DescribeClusterRequest{Version: version, EndpointType: endpoints})
	if id := *answerTo[*kmsg.MetadataResponse](w, metadataOf(12)).ClusterID; resp.ErrorCode == 0 && (resp.ClusterID != id || resp.ControllerID != 1) {
		w.t.Errorf("cluster %s is described as %+v", id, resp)
	}
	return outcome(resp.ErrorCode, inWords(resp.Brokers, func(b kmsg.DescribeClusterResponseBroker) string {
		return brokerInWords(b.NodeID, b.Host, b.Port)
	}))
}

func (w *wire) checkDescribeCluster() {
	for _, version := range w.versions(kmsg.DescribeCluster) {
		w.expect(atVersion(version), w.describeCluster(version, 1), "1 at "+w.addr)
	}
	w.expect("controllers", w.describeCluster(2, 2), "MISMATCHED_ENDPOINT_TYPE")
	w.expect("an unknown kind", w.describeCluster(2, 9), "UNSUPPORTED_ENDPOINT_TYPE")
}

func (w *wire) checkDescribeLogDirs() {
	p := w.newTopic(3)
	w.fill(p.sibling(1), draftOf(4))
	size := len(draftOf(4).encode())
	sizes := func(version int16, topics []kmsg.DescribeLogDirsRequestTopic) string {
		dirs := answerTo[*kmsg.DescribeLogDirsResponse](w, &kmsg.DescribeLogDirsRequest{Version: version, Topics: topics}).Dirs
		if d := dirs[0]; len(dirs) != 1 || d.ErrorCode != 0 || !filepath.IsAbs(d.Dir) || version >= 4 && (d.UsableBytes <= 0 || d.TotalBytes < d.UsableBytes) {
			w.t.Errorf("version %d: %+v", version, dirs)
		}
		found := map[int32]int64{}
		for _, topic := range dirs[0].Topics {
			for _, part := range topic.Partitions {
				if topic.Topic == p.topic {
					found[part.Partition] = part.Size
				}
			}
		}
		return fmt.Sprint(found)
	}
	for _, version := range w.versions(kmsg.DescribeLogDirs) {
		some := []kmsg.DescribeLogDirsRequestTopic{{Topic: p.topic, Partitions: []int32{1, 7}}, {Topic: "absent", Partitions: []int32{0}}}
		w.expect("all in "+atVersion(version), sizes(version, nil), fmt.Sprintf("map[0:0 1:%d 2:0]", size))
		w.expect("some in "+atVersion(version), sizes(version, some), fmt.Sprintf("map[1:%d]", size))
		w.expect("none in "+atVersion(version), sizes(version, some[:0]), "map[]")
	}
}
