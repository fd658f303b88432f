package store

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"
)

const statusEnabled = "Enabled"

// rule is what Firn needs to know of a lifecycle rule.
type rule struct {
	id string
	// A rule names its prefix in one of three places, and leaves the others empty.
	prefix string
	tagged bool // it takes only objects with tags, which Firn's lack

	expiry     term
	classes    []string // the storage classes that it moves objects to
	expiresOld bool     // it deletes the versions that are no longer current
}

// term is an age or a date. The zero term never comes.
type term struct {
	days int
	date time.Time
}

func (t term) String() string {
	switch {
	case t.days == 1:
		return "after 1 day"
	case t.days > 1:
		return fmt.Sprintf("after %d days", t.days)
	case !t.date.IsZero():
		return "from " + t.date.Format(time.DateOnly) + " on"
	}
	return ""
}

// covers reports whether the rule takes every object under prefix.
func (r rule) covers(prefix string) bool { return !r.tagged && strings.HasPrefix(prefix, r.prefix) }

// touches reports whether it could take any.
func (r rule) touches(prefix string) bool {
	return r.covers(prefix) || !r.tagged && strings.HasPrefix(r.prefix, prefix)
}

// version is one state of an object in a versioned bucket.
type version struct{ key, id string }

// readRules warns of what the bucket does to objects by itself.
func (t *trial) readRules(ctx context.Context) {
	var rules []rule
	err := t.ask(ctx, func(ctx context.Context) (err error) {
		rules, err = t.service.lifecycle(ctx)
		return err
	})
	if err != nil && !refusedWith(err, "NoSuchLifecycleConfiguration") {
		t.noteUnread("lifecycle rules", "s3:GetLifecycleConfiguration", err)
	}
	for _, r := range rules {
		if !r.touches(t.loc.prefix) {
			continue
		}
		if when := r.expiry.String(); when != "" {
			t.warnf("the lifecycle rule %q deletes objects under %q %s, whether or not their topics still keep them: "+
				"take Firn's prefix out of the rule, and set retention on the topics", r.id, r.prefix, when)
		}
		if len(r.classes) > 0 {
			t.warnf("the lifecycle rule %q moves objects under %q to %s: make sure that they can be read there at once, since Firn restores none from an archive",
				r.id, r.prefix, strings.Join(r.classes, " and "))
		}
	}

	err = t.ask(ctx, func(ctx context.Context) (err error) {
		t.versioning, err = t.service.versioning(ctx)
		return err
	})
	switch {
	case !t.keepsVersions():
		if err != nil {
			t.noteUnread("versioning", "s3:GetBucketVersioning", err)
		}
	case slices.ContainsFunc(rules, func(r rule) bool { return r.expiresOld && r.covers(t.loc.prefix) }):
		t.warnf("versioning is on, so what Firn deletes holds its space until the bucket's lifecycle rule expires it")
	default:
		t.warnf("versioning is on, so what Firn deletes still holds its space: suspend versioning, or have a lifecycle rule expire noncurrent versions")
	}
}

func (t *trial) keepsVersions() bool {
	return t.versioning == statusEnabled || t.transport.versioned.Load()
}

func (t *trial) noteUnread(what, action string, err error) {
	why := err.Error()
	if denied(err) {
		why = "that takes " + action + ", which a broker does not need"
	}
	t.report.Notes = append(t.report.Notes, "the bucket's "+what+" could not be read: "+why)
}

// purgeVersions removes what a versioned bucket keeps of the trial's objects. That
// cannot be undone, so it does not count on the store to list only those.
func (t *trial) purgeVersions(ctx context.Context) {
	own := t.loc.prefix + t.dir
	var kept []version
	err := t.ask(ctx, func(ctx context.Context) (err error) {
		kept, err = t.service.versions(ctx, own)
		return err
	})
	for _, v := range kept {
		if err == nil && strings.HasPrefix(v.key, own) {
			err = t.ask(ctx, func(ctx context.Context) error { return t.service.removeVersion(ctx, v) })
		}
	}
	if err != nil {
		t.warnf("old versions of the check's objects remain under %s/%s: removing them takes s3:ListBucketVersions and s3:DeleteObjectVersion (%v)", t.Bucket, t.dir, err)
	}
}
