package meta

import "iter"

// TopicsSince yields, in order of name, each topic that is not the same in last and in
// im. Was is nil for a new topic, and now for one that has gone.
func (im *Image) TopicsSince(last *Image) iter.Seq2[*Topic, *Topic] {
	return func(yield func(was, now *Topic) bool) {
		for old, topics := last.topics, im.topics; len(old)+len(topics) > 0; {
			var was, now *Topic
			switch {
			case len(old) > 0 && len(topics) > 0 && (old[0] == topics[0] || old[0].ID == topics[0].ID):
				was, now, old, topics = old[0], topics[0], old[1:], topics[1:]
			case len(topics) == 0 || len(old) > 0 && old[0].Name <= topics[0].Name:
				was, old = old[0], old[1:]
			default:
				now, topics = topics[0], topics[1:]
			}
			if was != now && !yield(was, now) {
				return
			}
		}
	}
}
