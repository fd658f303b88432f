package meta

import (
	"maps"
	"slices"
	"unicode/utf8"

	"github.com/twmb/franz-go/pkg/kerr"
)

// GroupConfig returns a group's own settings. They do not depend on whether the
// group exists.
func (im *Image) GroupConfig(id string) map[string]string { return im.groupSettings.Groups[id] }

// ConfiguredGroups returns, in order, the groups that have settings of their own.
func (im *Image) ConfiguredGroups() []string {
	return slices.Sorted(maps.Keys(im.groupSettings.Groups))
}

// ConfigureGroup replaces what GroupConfig returns. All groups share one key, so
// the limit on a change bounds them, and one that has no settings leaves nothing.
func (im *Image) ConfigureGroup(id string, config map[string]string) (Change, error) {
	if !utf8.ValidString(id) {
		return Change{}, Refuse(kerr.InvalidRequest, "only a group whose id is UTF-8 can have settings")
	}
	groups := map[string]map[string]string{}
	maps.Copy(groups, im.groupSettings.Groups)
	if groups[id] = config; len(config) == 0 {
		delete(groups, id)
	}
	var c Change
	c.require(groupSettingsKey, im.groupSettingsRevision)
	c.put(groupSettingsKey, groupSettingsValue{Groups: groups})
	if c.checkSize() != nil {
		return Change{}, Refuse(kerr.PolicyViolation, "the settings of all groups may take %d bytes: delete those of a group that is gone", maxChangeBytes)
	}
	return c, nil
}

func (b *builder) applyGroupSettings(e Event) (err error) {
	b.groupSettings = groupSettingsValue{}
	b.groupSettingsRevision, err = e.decode(&b.groupSettings)
	return err
}
