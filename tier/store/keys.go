package store

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"regexp"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	awshttp "github.com/aws/aws-sdk-go-v2/aws/transport/http"
	"github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/aws-sdk-go-v2/credentials/endpointcreds"
	"github.com/aws/aws-sdk-go-v2/credentials/processcreds"
	"github.com/aws/smithy-go"
	"github.com/aws/smithy-go/logging"
	"github.com/minio/minio-go/v7/pkg/credentials"
)

// sourceTimeout bounds one request for a role's credentials.
const sourceTimeout = 5 * time.Second

// errorCode matches a name such as InvalidIdentityToken, and no random token.
var errorCode = regexp.MustCompile(`^(IDP)?([A-Z][a-z]+){1,6}$`)

// keys are one set of credentials. They never change.
type keys struct {
	credentials.Value
	source keySource
}

func (k *keys) same(other *keys) bool {
	return k.AccessKeyID == other.AccessKeyID && k.SecretAccessKey == other.SecretAccessKey &&
		k.SessionToken == other.SessionToken && k.source == other.source
}

// keySource is where keys come from, in words that follow "from".
type keySource string

const (
	fromSettings    keySource = "remote.storage.access.key"
	fromEnvironment keySource = "AWS_ACCESS_KEY_ID"
	fromMinioEnv    keySource = "MINIO_ROOT_USER or MINIO_ACCESS_KEY"
	fromWebIdentity keySource = "the web identity's role"
	fromProfile     keySource = "the AWS profile"
	fromMinioClient keySource = "the settings of mc"
	fromContainer   keySource = "the container's role"
	fromInstance    keySource = "the instance's role"
)

// fixed reports whether the source gives the same keys until a restart.
func (s keySource) fixed() bool {
	return s == fromSettings || s == fromEnvironment || s == fromMinioEnv
}

// findKeys goes through the chain from its start, so that files are read anew. A
// minio:// bucket looks where MinIO's SDK does, and takes only roles from Amazon's.
func findKeys(ctx context.Context, cfg Config, scheme string) (*keys, error) {
	if cfg.AccessKey != "" {
		return &keys{credentials.Value{AccessKeyID: cfg.AccessKey, SecretAccessKey: cfg.SecretKey}, fromSettings}, nil
	}
	if scheme == "minio" {
		if found, err := minioChain(ctx); found != nil || err != nil {
			return found, err
		}
	}
	provider, source, err := awsChain(ctx, cfg.Region)
	if err != nil {
		return nil, fmt.Errorf("the AWS settings in the environment or in ~/.aws cannot be used: %w", err)
	}
	found, err := provider.Retrieve(ctx)
	switch {
	case err != nil:
		return nil, fmt.Errorf("asking %s: %s", source, sourceFault(err))
	case !found.HasKeys():
		return nil, fmt.Errorf("asking %s: the answer holds no keys", source)
	}
	return &keys{credentials.Value{
		AccessKeyID: found.AccessKeyID, SecretAccessKey: found.SecretAccessKey, SessionToken: found.SessionToken, Expiration: found.Expires,
	}, source}, nil
}

// minioChain returns nil if neither the environment nor a shared file has keys.
func minioChain(ctx context.Context) (*keys, error) {
	// The SDK waits for a profile's credential_process with no regard for ctx.
	result := make(chan *keys, 1)
	go func() {
		defer close(result)
		for _, place := range []struct {
			credentials.Provider
			source keySource
		}{
			{&credentials.EnvAWS{}, fromEnvironment},
			{&credentials.EnvMinio{}, fromMinioEnv},
			{&credentials.FileAWSCredentials{}, fromProfile},
			{&credentials.FileMinioClient{}, fromMinioClient},
		} {
			found, err := place.RetrieveWithCredContext(&credentials.CredContext{Context: ctx})
			if err == nil && found.AccessKeyID != "" && found.SecretAccessKey != "" && !found.SignerType.IsAnonymous() {
				result <- &keys{found, place.source}
				return
			}
		}
	}()
	select {
	case found := <-result:
		return found, nil
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

// awsChain chooses a source, and asks it nothing yet. The instance's role comes last,
// and its client sends nothing if AWS_EC2_METADATA_DISABLED is true.
func awsChain(ctx context.Context, region string) (aws.CredentialsProvider, keySource, error) {
	// The SDK takes no deadline from ctx into a request, and nothing would close an idle connection.
	client := awshttp.NewBuildableClient().WithTimeout(sourceTimeout).WithTransportOptions(func(t *http.Transport) { t.DisableKeepAlives = true })
	shared, err := config.LoadDefaultConfig(ctx,
		config.WithRegion(region), config.WithDefaultRegion(defaultRegion), config.WithLogger(logging.Nop{}),
		config.WithRetryer(func() aws.Retryer { return aws.NopRetryer{} }), config.WithHTTPClient(client),
		config.WithEndpointCredentialOptions(func(o *endpointcreds.Options) { o.HTTPClient = client }))
	if err != nil {
		return nil, "", err
	}
	source := fromProfile
	if chain, ok := shared.Credentials.(aws.CredentialProviderSource); ok && len(chain.ProviderSources()) > 0 {
		switch chain.ProviderSources()[0] {
		case aws.CredentialSourceEnvVars:
			source = fromEnvironment
		case aws.CredentialSourceEnvVarsSTSWebIDToken:
			source = fromWebIdentity
		case aws.CredentialSourceHTTP:
			source = fromContainer
		case aws.CredentialSourceIMDS:
			source = fromInstance
		}
	}
	return shared.Credentials, source, nil
}

// sourceFault says what went wrong without quoting what the source sent or printed,
// which may hold secrets that Firn has never seen and so could not conceal.
func sourceFault(err error) string {
	var answer interface{ HTTPStatusCode() int }
	api, refused := errors.AsType[smithy.APIError](err)
	_, process := errors.AsType[*processcreds.ProviderError](err)
	_, garbled := errors.AsType[*smithy.DeserializationError](err)
	request, unanswered := errors.AsType[*url.Error](err)
	network, unreachable := errors.AsType[*net.OpError](err)
	switch {
	case process:
		return "its credential_process failed, or printed no credentials"
	case unreachable:
		return network.Error()
	case unanswered && request.Timeout():
		return "it did not answer in time"
	case unanswered && untrusted(err):
		return "its certificate is not trusted"
	case unanswered, garbled:
		return "its answer cannot be read"
	case errors.As(err, &answer):
		status := http.StatusText(answer.HTTPStatusCode())
		if refused && errorCode.MatchString(api.ErrorCode()) {
			status = api.ErrorCode()
		}
		return fmt.Sprintf("it answered %d %s", answer.HTTPStatusCode(), status)
	case refused:
		return "it refused"
	}
	return err.Error()
}
