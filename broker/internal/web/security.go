package web

import (
	"github.com/prometheus/client_golang/prometheus"

	"github.com/firn/firn/broker/internal/auth/acl"
	"github.com/firn/firn/broker/internal/auth/certs"
	"github.com/firn/firn/broker/internal/quota"
	"github.com/firn/firn/broker/internal/server"
)

// No label here names a user, a client or a resource: strangers choose those.

// ownListener is the HTTP listener's label. Those of the others are in capitals.
const ownListener = "http"

func (m scrape) logins(s server.Stats) {
	m.gauge("connections_logging_in", "Connections that have yet to finish TLS or to log in.", float64(s.LoggingIn), nil)
	for _, l := range s.Listeners {
		for _, n := range l.Logins {
			for result, count := range map[string]int64{"succeeded": n.Succeeded, "failed": n.Failed} {
				m.counter("logins_total", "Logins, first and repeated.", count, labels{"listener": l.Name, "mechanism": n.Mechanism, "result": result})
			}
		}
		if l.Certificate != nil {
			m.certificate(l.Name, *l.Certificate)
		}
	}
}

// guards is about the HTTP listener itself.
func (m scrape) guards(s *Server) {
	if s.certificate != nil {
		m.certificate(ownListener, s.certificate.Stats())
	}
	if s.gate != nil {
		m.counter("http_logins_failed_total", "HTTP requests with a wrong name or password.", s.gate.refused.Load(), nil)
	}
}

func (m scrape) certificate(listener string, s certs.Stats) {
	l := labels{"listener": listener}
	m.gauge("certificate_expiry_timestamp_seconds", "When the first certificate of a listener's chain expires.", float64(s.Expires.Unix()), l)
	m.gauge("certificate_stale", "1 while a listener's key or trust store has changed to something unusable, and the last good one is in use.", oneIf(s.Stale), l)
}

func (m scrape) denials(s acl.Stats) {
	for resource, n := range s.Denials {
		m.counter("acl_denials_total", "Operations that the ACLs denied.", n, labels{"resource": resource})
	}
}

func (m scrape) quotas(s quota.Stats) {
	for _, k := range s {
		l := labels{"quota": k.Key}
		m.gauge("quota_accounts", "Users and client ids that are being measured against a quota.", float64(k.Accounts), l)
		m.counter("quota_throttles_total", "Times that a quota held a client back.", k.Throttles, l)
		m <- prometheus.MustNewConstMetric(
			prometheus.NewDesc("firn_quota_throttled_seconds_total", "Time for which quotas held clients back, summed over them.", nil, l), prometheus.CounterValue, k.Seconds)
	}
}
