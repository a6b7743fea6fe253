package stacktest

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"net"
	"os"
	"path/filepath"
	"testing"
	"time"

	"shop/loadtest/stack"
)

// Certs makes a self-signed certificate that serves as the CA's, the server's and the client's certificate. The
// certificate is valid for the given host names, or for 127.0.0.1 if no names are given.
func Certs(tb testing.TB, names ...string) *stack.Certs {
	tb.Helper()
	privateKey := Must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))(tb)
	template := &x509.Certificate{
		Subject:               pkix.Name{CommonName: "shop-test"},
		DNSNames:              names,
		NotBefore:             time.Now().Add(-time.Hour),
		NotAfter:              time.Now().Add(time.Hour),
		IsCA:                  true,
		BasicConstraintsValid: true,
		KeyUsage:              x509.KeyUsageCertSign | x509.KeyUsageDigitalSignature,
		ExtKeyUsage:           []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth, x509.ExtKeyUsageClientAuth},
	}
	if len(names) == 0 {
		template.IPAddresses = []net.IP{net.IPv4(127, 0, 0, 1)}
	}
	writePEM := func(kind string, der []byte) string {
		path := filepath.Join(tb.TempDir(), "file.pem")
		Check(tb, os.WriteFile(path, pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der}), 0o600))
		return path
	}
	certDER := Must(x509.CreateCertificate(rand.Reader, template, template, privateKey.Public(), privateKey))(tb)
	privateKeyDER := Must(x509.MarshalPKCS8PrivateKey(privateKey))(tb)
	certFile := writePEM("CERTIFICATE", certDER)
	return &stack.Certs{CA: certFile, Cert: certFile, Key: writePEM("PRIVATE KEY", privateKeyDER)}
}
