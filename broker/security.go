package broker

import (
	"context"
	"slices"

	"github.com/firn/firn/broker/internal/auth"
	"github.com/firn/firn/broker/internal/auth/acl"
	"github.com/firn/firn/broker/internal/auth/sasl"
	"github.com/firn/firn/broker/internal/config"
	"github.com/firn/firn/broker/internal/quota"
)

// govern makes what holds clients to the cluster's ACLs and quotas, and the cluster's first
// user. Brokers may log in to each other as that one, so it precedes the registration.
func (s *startup) govern(ctx context.Context) (err error) {
	if a := s.settings.Authorizer; a.Enabled {
		s.access = acl.New(acl.Config{Image: s.cluster.Image, SuperUsers: a.SuperUsers, AllowIfNoACL: a.AllowIfNoACL, Logger: s.logger})
	}
	s.quotas = quota.New(quota.Config(s.settings.Quota), s.cluster.Image)
	if user := s.settings.InitialUser; user.Name != "" {
		_, err = s.cluster.CreateFirstUser(ctx, user.Name, user.Password)
	}
	if err == nil && s.cluster.Image().Users().Len() == 0 && slices.ContainsFunc(s.settings.Listeners, offersScram) {
		s.logger.Warn("the cluster has no SCRAM user, so nobody can log in by SCRAM; set sasl.scram.initial.username and .password, or run firn user on another listener")
	}
	return err
}

func offersScram(l config.Listener) bool {
	return l.SASL != nil && (slices.Contains(l.SASL.Mechanisms, sasl.ScramSHA256) || slices.Contains(l.SASL.Mechanisms, sasl.ScramSHA512))
}

// The server is given these two before there is a cluster, and calls them only once it serves.

func (s *startup) mayBeBroker(p auth.Principal, host string) bool {
	return s.access.Client(p, host).May(acl.ClusterAction, acl.Cluster)
}

func (s *startup) scramCredential(user, mechanism string) (sasl.Credential, bool) {
	credential, ok := s.cluster.Image().Credential(user, mechanism)
	return sasl.Credential(credential), ok
}
