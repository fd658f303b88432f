package meta

import (
	"cmp"
	"maps"
	"slices"
	"strconv"

	"github.com/twmb/franz-go/pkg/kerr"
)

// KeepDisksAdvice ends the advice to bring back etcd's latest data.
const KeepDisksAdvice = ". If that is lost, run 'firn restore --keep-disks ID,...' on an empty etcd or prefix"

// reportRun is how many copies share a key. With the longest names they fit one change.
const reportRun = 1000

// keptValue is how far a restore that keeps disks has come. Its key is absent at first.
type keptValue struct {
	GivenUp []int32   `json:"given_up,omitempty"`
	Settled bool      `json:"settled,omitempty"`
	Adopted []TopicID `json:"adopted,omitempty"`
}

// reportValue is one part of a broker's report. The first says how many count, as an
// earlier report of that broker may have had more.
type reportValue struct {
	Parts  int    `json:"parts"`
	Era    Era    `json:"era"`
	Copies []Copy `json:"copies"`

	revision int64
}

// keeping is what an image holds of the keys at and below keptKey.
type keeping struct {
	keptValue
	revision int64
	reports  map[string]reportValue // by key
}

// Era is a state of the catalog. Its Revision is 0 if it is not known.
type Era struct {
	Generation int32 `json:"generation"`
	Revision   int64 `json:"revision"`
}

// Compare orders eras in time.
func (e Era) Compare(other Era) int {
	return cmp.Or(cmp.Compare(e.Generation, other.Generation), cmp.Compare(e.Revision, other.Revision))
}

// Report is what a kept broker found on its disks.
type Report struct {
	Broker int32
	// Era is the last that the broker acted on before the restore.
	Era    Era
	Copies []Copy
}

// Copy is one partition on a kept disk.
type Copy struct {
	Topic   string  `json:"topic"`
	TopicID TopicID `json:"id"`
	Index   int32   `json:"partition"`
	// Start is the highest log start that it knows of, and Base its first offset on disk.
	Start int64 `json:"start,omitempty"`
	Base  int64 `json:"base,omitempty"`
	// End is exclusive, and -1 if the log cannot be opened.
	End       int64 `json:"end"`
	LastEpoch int32 `json:"last_epoch"`
	// NextEpoch, if it is above LastEpoch, says that no record of an epoch between them counts.
	NextEpoch int32 `json:"next_epoch,omitempty"`
	Written   int64 `json:"written,omitempty"` // when it was last appended to, in milliseconds
	Compacted bool  `json:"compacted,omitempty"`
	// Pointer is set if its records follow another manifest than the restore chose.
	Pointer *Pointer `json:"pointer,omitempty"`
	// Unheld is set if it is not on this disk but in the bucket, and no description shows it.
	// It then has only a Start and a Pointer, and follows the copies that are held.
	Unheld bool `json:"unheld,omitempty"`
}

// Keeping reports whether a restore has kept disks whose logs have yet to be placed. Until
// then the image lacks topics and replicas, so no broker opens or removes a log by it.
func (im *Image) Keeping() bool {
	return im.Restore != nil && len(im.Restore.Kept) > 0 && !im.kept.Settled
}

// Kept returns the brokers whose disks the restore keeps, less those that were given up.
func (im *Image) Kept() []int32 {
	if im.Restore == nil {
		return nil
	}
	return without(im.Restore.Kept, im.kept.GivenUp)
}

// Awaited returns the kept brokers that have yet to register, which each does only once it
// has reported. None is added to them, and none unregisters while the image is Keeping.
func (im *Image) Awaited() []int32 {
	if !im.Keeping() {
		return nil
	}
	return slices.DeleteFunc(im.Kept(), func(id int32) bool { return im.Broker(id) != nil })
}

// Described returns the era of the description that the restore came from.
func (im *Image) Described() Era {
	return Era{Generation: im.Restore.DescribedGeneration, Revision: im.Restore.DescribedRevision}
}

// CheckSettled refuses a change that must wait until the kept disks' logs are placed.
func (im *Image) CheckSettled() error {
	if !im.Keeping() {
		return nil
	}
	return Refuse(kerr.BrokerNotAvailable, "the cluster is being restored, and waits to learn what the disks of brokers %v hold: see 'firn cluster status'", im.Kept())
}

// Lacks returns the error for a topic or partition that the image does not have. That is
// unknown, unless a kept disk may hold it: then clients must keep their place, and ask again.
func (im *Image) Lacks(unknown error) error {
	if im.Keeping() {
		return kerr.NotLeaderForPartition
	}
	return unknown
}

// giveUp ends the wait for a kept broker.
func (im *Image) giveUp(id int32) Change {
	var c Change
	v := im.kept.keptValue
	v.GivenUp = append(slices.Clip(v.GivenUp), id)
	c.require(keptKey, im.kept.revision)
	c.require(brokerKey(id), 0)
	c.put(keptKey, v)
	return c
}

func reportKey(broker int32, part int) string {
	return keptKey + "/" + strconv.Itoa(int(broker)) + "/" + strconv.Itoa(part)
}

// Parts is how many changes it takes to store r.
func (r Report) Parts() int { return max(1, (len(r.Copies)+reportRun-1)/reportRun) }

// Report stores one part of an awaited broker's report, in place of any that an earlier
// process of that broker stored.
func (im *Image) Report(r Report, part int) (c Change, err error) {
	if !slices.Contains(im.Awaited(), r.Broker) {
		return c, Refuse(kerr.InvalidRequest, "the restore no longer waits for broker %d: it was given up, or another process has its id", r.Broker)
	}
	key, rest := reportKey(r.Broker, part), r.Copies[part*reportRun:]
	c.require(keptKey, im.kept.revision)
	c.require(brokerKey(r.Broker), 0)
	c.require(key, im.kept.reports[key].revision)
	c.put(key, reportValue{Parts: r.Parts(), Era: r.Era, Copies: rest[:min(len(rest), reportRun)]})
	return c, c.checkSize()
}

// Reports returns those of the kept brokers, in order of id. They are whole, and stay as
// they are, once none is awaited.
func (im *Image) Reports() (reports []Report) {
	for _, id := range im.Kept() {
		first := im.kept.reports[reportKey(id, 0)]
		r := Report{Broker: id, Era: first.Era}
		for part := range first.Parts {
			r.Copies = append(r.Copies, im.kept.reports[reportKey(id, part)].Copies...)
		}
		reports = append(reports, r)
	}
	return reports
}

func (b *builder) applyKept(e Event) (err error) {
	b.RolesRevision = b.Revision
	if e.Key == keptKey {
		b.kept.keptValue = keptValue{}
		b.kept.revision, err = e.decode(&b.kept.keptValue)
		return err
	}
	reports := map[string]reportValue{}
	maps.Copy(reports, b.kept.reports)
	var v reportValue
	v.revision, err = e.decode(&v)
	if reports[e.Key] = v; e.Deleted {
		delete(reports, e.Key)
	}
	b.kept.reports = reports
	return err
}
