package consumer

import "github.com/twmb/franz-go/pkg/kbin"

// appendTag ends a structure. None here has a tag other than 0, which nil leaves out.
func appendTag(v, content []byte) []byte {
	if content == nil {
		return append(v, 0)
	}
	return append(kbin.AppendUvarint(append(v, 1, 0), uint32(len(content))), content...)
}

// readTag returns the content of tag 0, which reads as zeros if it is absent.
func readTag(r *kbin.Reader) *kbin.Reader {
	var tag kbin.Reader
	for n := r.Uvarint(); n > 0 && r.Ok(); n-- {
		if number, content := r.Uvarint(), r.Span(int(r.Uvarint())); number == 0 {
			tag.Src = content
		}
	}
	return &tag
}

func appendStrings(v []byte, list []string) []byte {
	v = kbin.AppendCompactArrayLen(v, len(list))
	for _, s := range list {
		v = kbin.AppendCompactString(v, s)
	}
	return v
}

func readStrings(r *kbin.Reader) (list []string) {
	for range r.CompactArrayLen() {
		list = append(list, r.CompactString())
	}
	return list
}

// appendPartitions lists sorted partitions by topic, and with their epochs unless since is nil.
func appendPartitions(v []byte, sorted []partition, since grants) []byte {
	var body []byte
	topics := 0
	for topic, indexes := range byTopic(sorted) {
		topics++
		body = kbin.AppendCompactArrayLen(kbin.AppendUuid(body, topic), len(indexes))
		for _, index := range indexes {
			body = kbin.AppendInt32(body, index)
		}
		var epochs []byte
		if since != nil {
			epochs = kbin.AppendCompactArrayLen(nil, len(indexes))
			for _, index := range indexes {
				epochs = kbin.AppendInt32(epochs, since[partition{Topic: topic, Index: index}])
			}
		}
		body = appendTag(body, epochs)
	}
	return append(kbin.AppendCompactArrayLen(v, topics), body...)
}

// readGrants gives partitions that are listed without their epochs the one named.
func readGrants(r *kbin.Reader, epoch int32) grants {
	held := grants{}
	for range r.CompactArrayLen() {
		topic, indexes := r.Uuid(), readInt32s(r)
		epochs := readInt32s(readTag(r))
		for i, index := range indexes {
			since := epoch
			if i < len(epochs) {
				since = epochs[i]
			}
			held[partition{Topic: topic, Index: index}] = since
		}
	}
	return held
}

func readInt32s(r *kbin.Reader) (list []int32) {
	for range r.CompactArrayLen() {
		list = append(list, r.Int32())
	}
	return list
}
