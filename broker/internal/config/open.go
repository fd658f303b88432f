package config

import "slices"

// isOpen reports whether the broker has no TLS, no SASL and no ACLs. Its listeners
// must have been built.
func (l *loader) isOpen() bool {
	return l.inputs[authorizerKey].text == "" && !l.get(httpTLSKey).bool() &&
		!slices.ContainsFunc(l.Listeners, func(listener Listener) bool { return listener.Protocol != "PLAINTEXT" })
}

// dormant reports whether an open broker is just as safe without a setting. Files that
// come from Kafka are full of those, in whatever state.
func (s *setting) dormant() bool {
	return s.reach != wholeBroker || slices.Contains([]string{
		superUsersKey, noACLKey, peerMechanismKey, providersKey, "quota.window.num", "quota.window.size.seconds",
	}, s.broker)
}

// doubt runs a check of dormant settings, and holds its faults back for settleDoubts.
func (l *loader) doubt(check func()) {
	sure := len(l.faults)
	check()
	l.doubts, l.faults = append(l.doubts, l.faults[sure:]...), l.faults[:sure]
}

// settleDoubts makes them warnings on an open broker, and faults on any other.
func (l *loader) settleDoubts() {
	if !l.isOpen() {
		l.faults = append(l.faults, l.doubts...)
		l.noteRefusals(l.doubts)
		return
	}
	for _, doubt := range l.doubts {
		l.warnf("ignored until this broker has TLS, SASL or ACLs, when it will stop the start: %s", doubt.Message)
	}
}
