// ApiVersions, versions 0 to 4.

package api

import (
	"context"
	"regexp"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// softwareName is the form of a client's name and version, sent from version 3.
var softwareName = regexp.MustCompile(`^[a-zA-Z0-9]([a-zA-Z0-9.-]*[a-zA-Z0-9])?$`)

// Clients that know of this feature use the newer flow of transactions. The others use
// the older one at any level.
const (
	transactionFeature = "transaction.version"
	transactionVersion = 2
)

func (c *call) apiVersions(_ context.Context, req *kmsg.ApiVersionsRequest, resp *kmsg.ApiVersionsResponse) {
	keys := Table().Versions()
	i := slices.IndexFunc(keys, func(k kmsg.ApiVersionsResponseApiKey) bool { return k.ApiKey == req.Key() })
	switch own := keys[i]; {
	case c.header.Version < own.MinVersion || c.header.Version > own.MaxVersion:
		// Any client can read version 0, and learns from it which to ask in.
		resp.Version, resp.ErrorCode, resp.ApiKeys = 0, c.code(kerr.UnsupportedVersion), keys[i:i+1]
	case req.Version >= 3 && (!softwareName.MatchString(req.ClientSoftwareName) || !softwareName.MatchString(req.ClientSoftwareVersion)):
		resp.ErrorCode = c.code(kerr.InvalidRequest)
	default:
		resp.ApiKeys = keys
		resp.SupportedFeatures = []kmsg.ApiVersionsResponseSupportedFeature{{Name: transactionFeature, MinVersion: transactionVersion, MaxVersion: transactionVersion}}
		resp.FinalizedFeatures = []kmsg.ApiVersionsResponseFinalizedFeature{{Name: transactionFeature, MinVersionLevel: transactionVersion, MaxVersionLevel: transactionVersion}}
		resp.FinalizedFeaturesEpoch = 0 // They never change.
	}
}
