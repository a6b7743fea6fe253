package stack

import (
	"context"
	"crypto/rand"
	"errors"
	"net/url"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
)

// A Schema is a scratch schema: a private set of tables in a shared database.
type Schema struct {
	// Name is unique, and so serves as a LOCK_PREFIX too.
	Name string
	// URL is the value of DATABASE_URL that selects the schema.
	URL string
}

// NewSchema creates a scratch schema in the database at databaseURL.
func NewSchema(ctx context.Context, databaseURL string) (*Schema, error) {
	name := "shop_scratch_" + strings.ToLower(rand.Text()[:10])
	s := &Schema{Name: name, URL: WithParam(databaseURL, "search_path", name)}
	return s, s.Exec(ctx, "CREATE SCHEMA "+name)
}

// Drop removes the schema and its tables, even if ctx has ended.
func (s *Schema) Drop(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 20*time.Second)
	defer cancel()
	return s.Exec(ctx, "DROP SCHEMA IF EXISTS "+s.Name+" CASCADE")
}

// Exec runs SQL in the schema, on a connection of its own.
func (s *Schema) Exec(ctx context.Context, sql string) error {
	conn, err := Connect(ctx, s.URL)
	if err != nil {
		return err
	}
	defer conn.Close(ctx)
	_, err = conn.Exec(ctx, sql)
	return err
}

// LockProductRow locks a product's row, as an operator's open transaction would. Closing the returned connection
// releases the row lock.
func (s *Schema) LockProductRow(ctx context.Context, sku string) (*pgx.Conn, error) {
	conn, err := Connect(ctx, s.URL)
	if err != nil {
		return nil, err
	}
	_, err = conn.Exec(ctx, `BEGIN`)
	if err == nil {
		_, err = conn.Exec(ctx, `SELECT FROM products WHERE sku = $1 FOR UPDATE`, sku)
	}
	if err != nil {
		return nil, errors.Join(err, conn.Close(ctx))
	}
	return conn, nil
}

// Ping returns an error unless the database answers a query.
func (s *Schema) Ping(ctx context.Context) error { return s.Exec(ctx, "SELECT") }

// Connect opens one connection. Unlike pgx.Connect, it accepts a databaseURL with pool settings such as pool_max_conns.
func Connect(ctx context.Context, databaseURL string) (*pgx.Conn, error) {
	config, err := pgxpool.ParseConfig(databaseURL)
	if err != nil {
		// pgx's error is not returned, because it quotes the connection string and may fail to redact the password.
		return nil, errors.New("the database URL is not a PostgreSQL connection string")
	}
	return pgx.ConnectConfig(ctx, config.ConnConfig)
}

// WithParam returns a connection string with one parameter set. It accepts both URLs and keyword/value strings.
func WithParam(databaseURL, name, value string) string {
	u, err := url.Parse(databaseURL)
	if err != nil || !strings.HasPrefix(u.Scheme, "postgres") {
		return databaseURL + " " + name + "=" + value
	}
	query := u.Query()
	query.Set(name, value)
	u.RawQuery = strings.ReplaceAll(query.Encode(), "+", "%20") // libpq does not decode "+" as a space
	return u.String()
}
