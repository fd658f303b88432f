package config

import (
	"maps"
	"slices"
	"strings"
)

const (
	listenerPrefix = "listener.name."
	// httpName stands for the HTTP listener after listenerPrefix.
	httpName = "HTTP"
)

// A reach says which prefixes a setting takes.
type reach int

const (
	wholeBroker reach = iota
	perListener
	perMechanism
)

// prefixed returns a setting's key for a listener, and for one of its mechanisms
// unless that is empty.
func prefixed(listener, mechanism, name string) string {
	if mechanism != "" {
		name = mechanism + "." + name
	}
	return strings.ToLower(listenerPrefix + listener + "." + name)
}

// keysFor returns every key that gives the setting to a listener.
func (s *setting) keysFor(listener string) (keys []string) {
	if s.reach >= perListener {
		keys = append(keys, prefixed(listener, "", s.broker))
	}
	if s.reach == perMechanism {
		for _, mechanism := range mechanisms {
			keys = append(keys, prefixed(listener, mechanism, s.broker))
		}
	}
	return keys
}

// fold returns a key as a variable's name can carry it: in one case, and with
// one kind of separator.
func fold(key string) string {
	return strings.Join(strings.FieldsFunc(strings.ToLower(key), func(r rune) bool { return strings.ContainsRune("._-", r) }), ".")
}

// baseOf returns the broker setting that a key names, under any prefix, or nil.
func baseOf(key string) *setting {
	if s, ok := brokerSettings[key]; ok {
		return s
	}
	for rest, ok := strings.CutPrefix(fold(key), listenerPrefix); ok; {
		if _, rest, ok = strings.Cut(rest, "."); brokerSettings[rest] != nil {
			return brokerSettings[rest]
		}
	}
	return nil
}

// setting returns the row of a key, which may have a prefix, or nil.
func (b *Broker) setting(key string) *setting {
	if s, ok := b.prefixes[key]; ok {
		return s
	}
	return brokerSettings[key]
}

// resolvePrefixes gives each key that is for one of the listeners its proper
// spelling, and a row of its own.
func (l *loader) resolvePrefixes() {
	written := maps.Clone(l.inputs)
	maps.DeleteFunc(l.inputs, func(key string, _ input) bool { return len(l.readings(key)) > 0 })
	for _, key := range slices.Sorted(maps.Keys(written)) {
		readings, in := l.readings(key), written[key]
		if len(readings) == 0 {
			continue
		}
		proper := readings[0]
		switch other, taken := l.inputs[proper]; {
		case len(readings) > 1:
			l.fault(key, key+" (set in "+in.origin+"): it could mean "+strings.Join(readings, " or ")+
				"; write one of those, in a variable with __ for _ and ___ for -")
		case taken && other.layer == in.layer && other.text != in.text:
			l.stop(proper, "it is also set, in another spelling, in "+in.origin, "remove one")
		case !taken || other.layer < in.layer:
			s := *baseOf(key)
			s.broker = proper
			l.inputs[proper], l.prefixes[proper] = in, &s
		}
	}
}

// readings returns the prefixed keys that a key could be a spelling of.
func (l *loader) readings(key string) (keys []string) {
	s := baseOf(key)
	if s == nil {
		return nil
	}
	for _, listener := range l.listenerNames() {
		for _, proper := range s.keysFor(listener) {
			switch {
			case strings.EqualFold(proper, key):
				return []string{proper}
			case fold(proper) == fold(key):
				keys = append(keys, proper)
			}
		}
	}
	return keys
}

// listenerNames is for the time before the listeners are built.
func (l *loader) listenerNames() []string {
	text := brokerSettings[listenersKey].def
	if in, ok := l.inputs[listenersKey]; ok {
		text = in.text
	}
	names := []string{httpName}
	for _, item := range split(text) {
		if e, ok := parseEndpoint(item); ok && !l.isController(e.name) && !slices.Contains(names, e.name) {
			names = append(names, e.name)
		}
	}
	return names
}

// isForController reports whether a key has the prefix of a listener that Firn drops.
func (l *loader) isForController(key string) bool {
	return slices.ContainsFunc(l.controllerNames(), func(name string) bool { return strings.HasPrefix(fold(key), fold(listenerPrefix+name)+".") })
}

// A scope reads the settings as they are for a listener, or for one of its
// mechanisms: the longest prefix wins, even with an empty value.
type scope struct {
	loader              *loader
	listener, mechanism string
}

// own returns the key that sets a setting for this scope alone.
func (sc scope) own(name string) string { return prefixed(sc.listener, sc.mechanism, name) }

// key returns the key that decides a setting here, and notes that it has an effect.
func (sc scope) key(name string) string {
	for _, key := range []string{prefixed(sc.listener, "", name), sc.own(name)} {
		if sc.loader.prefixes[key] != nil {
			name = key
		}
	}
	sc.loader.consulted[name] = true
	return name
}

func (sc scope) isSet(name string) bool { return sc.loader.isSet(sc.key(name)) }

func (sc scope) get(name string) value {
	if key := sc.key(name); key != name && (sc.loader.isSet(key) || brokerSettings[name].def == "") {
		return sc.loader.static[key]
	}
	return sc.loader.get(name)
}

func (sc scope) text(name string) string { return string(sc.get(name)) }

func (sc scope) secret(name string) string { return sc.loader.secret(sc.key(name)) }

// stop records a fault in whichever key decides a setting here.
func (sc scope) stop(name, problem, remedy string) { sc.loader.stop(sc.key(name), problem, remedy) }
