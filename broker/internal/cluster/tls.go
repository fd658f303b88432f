package cluster

import (
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"os"
)

// CheckFiles returns what [Connect] would of the certificates and the key that cfg names.
func (cfg Config) CheckFiles() error {
	_, err := tlsConfig(cfg)
	return err
}

// tlsConfig checks the files that cfg names, and says which setting is at fault.
func tlsConfig(cfg Config) (*tls.Config, error) {
	config := &tls.Config{MinVersion: tls.VersionTLS12}
	if cfg.CAFile != "" {
		authorities, err := os.ReadFile(cfg.CAFile)
		if err != nil {
			return nil, fmt.Errorf("etcd.tls.ca.file: %w", err)
		}
		if config.RootCAs = x509.NewCertPool(); !config.RootCAs.AppendCertsFromPEM(authorities) {
			return nil, fmt.Errorf("etcd.tls.ca.file: %s holds no certificate in PEM form", cfg.CAFile)
		}
	}
	if cfg.CertFile == "" {
		return config, nil
	}
	// Each connection reads the files, so that a renewed certificate needs no restart.
	config.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) {
		return loadCertificate(cfg.CertFile, cfg.KeyFile)
	}
	_, err := loadCertificate(cfg.CertFile, cfg.KeyFile)
	return config, err
}

func loadCertificate(certFile, keyFile string) (*tls.Certificate, error) {
	cert, err := os.ReadFile(certFile)
	if err != nil {
		return nil, fmt.Errorf("etcd.tls.cert.file: %w", err)
	}
	key, err := os.ReadFile(keyFile)
	if err != nil {
		return nil, fmt.Errorf("etcd.tls.key.file: %w", err)
	}
	pair, err := tls.X509KeyPair(cert, key)
	if err != nil {
		return nil, fmt.Errorf("etcd.tls.cert.file and etcd.tls.key.file must hold a certificate and its unencrypted key in PEM form, "+
			"and %s and %s do not (%w)", certFile, keyFile, err)
	}
	return &pair, nil
}
