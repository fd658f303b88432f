package meta

import "maps"

// liveSettings is what one key under settingsDir holds.
type liveSettings struct {
	config   map[string]string
	revision int64
}

// BrokerConfig returns the settings that were given to broker id at run time,
// or, for NoBroker, to all brokers.
func (im *Image) BrokerConfig(id int32) map[string]string { return im.settings[id].config }

// ConfigureBroker replaces what BrokerConfig returns.
func (im *Image) ConfigureBroker(id int32, config map[string]string) (Change, error) {
	var c Change
	c.require(settingsKey(id), im.settings[id].revision)
	// Even when empty: were the key deleted, a late copy of its first write would hold again.
	c.put(settingsKey(id), settingsValue{Config: config})
	if id == NoBroker {
		c.touchCatalog() // These decide what topics keep, so the bucket must describe them.
	}
	return c, c.checkSize()
}

func (b *builder) applySettings(name string, e Event) (err error) {
	id := NoBroker
	if name != allBrokers {
		if id, err = parseNumber(name); err != nil {
			return err
		}
	}
	var v settingsValue
	revision, err := e.decode(&v)
	settings := map[int32]liveSettings{}
	maps.Copy(settings, b.settings)
	settings[id] = liveSettings{config: v.Config, revision: revision}
	b.settings, b.RolesRevision = settings, b.Revision
	return err
}
