package stack

import (
	"context"
	"fmt"
	"os"
)

// RequireCertificate turns on TLS, and admits a client to the database only with a certificate of certs.CA.
func (p *Postgres) RequireCertificate(ctx context.Context, database string, certs *Certs) error {
	files := map[string]string{"root.crt": certs.CA, "server.crt": certs.Cert, "server.key": certs.Key}
	for name, source := range files {
		pem, err := os.ReadFile(source)
		if err != nil {
			return err
		}
		if err := p.home.write("data/"+name, string(pem)); err != nil {
			return err
		}
	}
	rules := fmt.Sprintf(`hostssl %[1]s all 127.0.0.1/32 scram-sha-256 clientcert=verify-ca
host %[1]s all 127.0.0.1/32 reject
host all all 127.0.0.1/32 scram-sha-256
`, database)
	if err := p.home.write("data/pg_hba.conf", rules); err != nil {
		return err
	}
	if err := p.Set(ctx, "ssl_ca_file", "root.crt"); err != nil {
		return err
	}
	return p.Set(ctx, "ssl", "on")
}
