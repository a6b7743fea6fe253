package stacktest

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"shop/loadtest/stack"
)

// RequireCertificate turns on TLS, and makes the named database accept only clients whose certificate is signed by
// certs.CA.
func RequireCertificate(ctx context.Context, p *stack.Postgres, database string, certs *stack.Certs) error {
	files := map[string]string{"root.crt": certs.CA, "server.crt": certs.Cert, "server.key": certs.Key}
	for name, source := range files {
		pem, err := os.ReadFile(source)
		if err != nil {
			return err
		}
		err = p.Home.Write("data/"+name, string(pem))
		if err != nil {
			return err
		}
	}
	rules := fmt.Sprintf(`hostssl %[1]s all 127.0.0.1/32 scram-sha-256 clientcert=verify-ca
host %[1]s all 127.0.0.1/32 reject
host all all 127.0.0.1/32 scram-sha-256
`, database)
	err := p.Home.Write("data/pg_hba.conf", rules)
	if err != nil {
		return err
	}
	err = p.SetParameter(ctx, "ssl_ca_file", "root.crt")
	if err != nil {
		return err
	}
	return p.SetParameter(ctx, "ssl", "on")
}

// ZooKeeperWithTLS starts a standalone server, and returns its TLS address. Clients must present a certificate.
func ZooKeeperWithTLS(tb testing.TB, certs *stack.Certs) (addr string) {
	tb.Helper()
	privateKey, cert := Must(os.ReadFile(certs.Key))(tb), Must(os.ReadFile(certs.Cert))(tb)
	keyStore := filepath.Join(tb.TempDir(), "store.pem") // ZooKeeper needs the private key and certificate in one file
	Check(tb, os.WriteFile(keyStore, append(privateKey, cert...), 0o600))
	addr = stack.FreeAddr()
	config := fmt.Sprintf(`serverCnxnFactory=org.apache.zookeeper.server.NettyServerCnxnFactory
secureClientPortAddress=127.0.0.1
secureClientPort=%s
ssl.keyStore.location=%s
ssl.trustStore.location=%s
`, stack.Port(addr), keyStore, certs.CA)
	Must(New(tb).ZooKeeperWith(tb.Context(), 1, config))(tb)
	return addr
}
