package sasl

import (
	"bytes"
	"cmp"
	"context"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"time"

	"github.com/firn/firn/broker/internal/auth/certs"
)

const (
	endpointTimeout = 10 * time.Second
	maxDocument     = 1 << 20
	maxRedirects    = 5
)

// endpoint is where keys or tokens come from: an identity provider, or a file.
type endpoint struct {
	url *url.URL
	tls *certs.Source // set once it is open
}

// openEndpoint reads the stores that tls names, and makes no call.
func openEndpoint(address string, tls certs.Config) (endpoint, error) {
	e, err := parseEndpoint(address)
	if err != nil {
		return e, err
	}
	if e.tls, err = certs.OpenClient(tls, nil); err != nil {
		return e, fmt.Errorf("sasl.jaas.config: in its options for the identity provider: %w", err)
	}
	return e, nil
}

func parseEndpoint(address string) (endpoint, error) {
	u, err := url.Parse(address)
	switch {
	case err != nil: // which would quote the address, and any password in it
	case u.Scheme == "file" && (u.Host == "" || u.Host == "localhost") && u.Path+u.Opaque != "",
		(u.Scheme == "https" || u.Scheme == "http") && u.Host != "":
		return endpoint{url: u}, nil
	}
	return endpoint{}, errors.New("it must be a URL of the form https://host/path, http://host/path or file:///path")
}

// String leaves out the parts of a URL that can hold a secret.
func (e endpoint) String() string {
	return (&url.URL{Scheme: e.url.Scheme, Opaque: e.url.Opaque, Host: e.url.Host, Path: e.url.Path}).String()
}

func (e endpoint) isFile() bool { return e.url.Scheme == "file" }

func (e endpoint) get(ctx context.Context) ([]byte, error) {
	if e.isFile() {
		file, err := os.Open(cmp.Or(e.url.Path, e.url.Opaque))
		if err != nil {
			return nil, err
		}
		defer file.Close()
		return readDocument(file)
	}
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, e.url.String(), nil)
	if err != nil {
		return nil, err
	}
	return e.send(req)
}

// send returns the body of an answer that is an error too.
func (e endpoint) send(req *http.Request) ([]byte, error) {
	req.Header.Set("Accept", "application/json")
	client := http.Client{
		// Calls are minutes apart, so a kept connection would only be one more thing to close.
		Transport:     &http.Transport{Proxy: http.ProxyFromEnvironment, TLSClientConfig: e.tls.Client(), DisableKeepAlives: true},
		CheckRedirect: checkRedirect,
		Timeout:       endpointTimeout,
	}
	resp, err := client.Do(req)
	if wrapped := new(*url.Error); errors.As(err, wrapped) {
		err = (*wrapped).Err // without the whole URL
	}
	if errors.As(err, new(x509.UnknownAuthorityError)) {
		return nil, fmt.Errorf(`%w; add the option ssl.truststore.location="FILE" to sasl.jaas.config`, err)
	} else if err != nil {
		return nil, err
	}
	defer resp.Body.Close()
	body, err := readDocument(resp.Body)
	if resp.StatusCode != http.StatusOK {
		return body, fmt.Errorf("it answered %d %s", resp.StatusCode, http.StatusText(resp.StatusCode))
	}
	return body, err
}

func checkRedirect(next *http.Request, via []*http.Request) error {
	switch {
	case via[0].Method != http.MethodGet:
		return http.ErrUseLastResponse // a client's secret goes only where it was told to
	case via[len(via)-1].URL.Scheme == "https" && next.URL.Scheme != "https":
		return errors.New("it redirects from https to http")
	case len(via) > maxRedirects:
		return fmt.Errorf("it redirects more than %d times", maxRedirects)
	}
	return nil
}

func readDocument(r io.Reader) ([]byte, error) {
	document, err := io.ReadAll(io.LimitReader(r, maxDocument+1))
	if len(document) > maxDocument {
		return nil, errors.New("it is larger than 1 MiB")
	}
	return document, err
}

func trimBOM(text []byte) []byte { return bytes.TrimPrefix(text, []byte("\ufeff")) }
