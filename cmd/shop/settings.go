package main

import (
	"cmp"
	"fmt"
	"net"
	"regexp"
	"strconv"
	"strings"
	"time"
	"unicode"

	"github.com/alecthomas/kong"

	"shop/internal/api"
	"shop/internal/postgres"
)

type databaseSetting struct {
	DatabaseURL string `env:"DATABASE_URL" placeholder:"URL" help:"PostgreSQL, as pgx reads it. Required."`
}

func (s databaseSetting) database() (postgres.Database, error) {
	if s.DatabaseURL == "" {
		return postgres.Database{}, badSetting("DATABASE_URL", "is required, such as postgres://user:password@host:5432/shop")
	}
	db, err := postgres.Parse(s.DatabaseURL)
	if err != nil {
		return db, badSetting("DATABASE_URL", err.Error())
	}
	return db, nil
}

type settings struct {
	databaseSetting `embed:""`
	lockServers     `embed:"" group:"locks"`
	tuning          `embed:"" group:"tuning"`
	rollout         `embed:""`

	ListenAddr   string  `env:"LISTEN_ADDR" default:"127.0.0.1:8080" help:"Where to listen. Beyond loopback, tokens are needed."`
	TraceHolds   boolean `env:"TRACE_HOLDS" default:"false" help:"Print a JSON line for each claim, read, write, refusal and conflict."`
	TraceBarrier boolean `env:"TRACE_BARRIER" default:"false" help:"For the lab: with TRACE_HOLDS, a line on standard input stops a batch before its write."`
}

// tuning is the settings that `shop up` passes on to its instances.
type tuning struct {
	APIToken   string `env:"API_TOKEN" help:"Bearer token for orders and reads."`
	AdminToken string `env:"ADMIN_TOKEN" help:"Bearer token that may also create and restock."`

	LockStrategy   string        `env:"LOCK_STRATEGY" default:"pg-row" help:"One of: ${strategies}."`
	LeaderStrategy string        `env:"LEADER_STRATEGY" default:"pg-lease" help:"The lease strategy that elects the instance that expires orders."`
	LockTTL        time.Duration `env:"LOCK_TTL" default:"5s" help:"Length of a lease."`
	LockRenew      boolean       `env:"LOCK_RENEW" default:"true" help:"The watchdog: renew a lease every third of its length."`
	LockWait       time.Duration `env:"LOCK_WAIT" default:"10s" help:"How long a request may wait until its write is sent."`
	LockPrefix     string        `env:"LOCK_PREFIX" default:"shop" help:"Keeps deployments on one lock server apart."`
	Fencing        boolean       `env:"FENCING" default:"true" help:"Have PostgreSQL check each lease's fencing token."`
	AllowOversell  boolean       `env:"ALLOW_OVERSELL" default:"false" help:"Needed for none, local or FENCING=false."`

	BatchMax       int           `env:"BATCH_MAX" default:"512" help:"Requests served in one batch."`
	QueueMax       int           `env:"QUEUE_MAX" default:"20000" help:"Requests waiting in this instance; more are told busy."`
	ReservationTTL time.Duration `env:"RESERVATION_TTL" default:"15m" help:"How long an unconfirmed order holds its units."`
	ReservationMax time.Duration `env:"RESERVATION_MAX" placeholder:"24h" help:"No reservation lasts longer from its creation. The default is RESERVATION_TTL if that is longer."`

	SimulatedWork         time.Duration `env:"SIMULATED_WORK" default:"0s" help:"A sleep between read and write, standing for business logic."`
	SimulatedWorkPerOrder time.Duration `env:"SIMULATED_WORK_PER_ORDER" default:"0s" help:"More of that sleep, for each request that the batch grants."`
}

func (t tuning) reservationMax() time.Duration {
	return cmp.Or(t.ReservationMax, max(24*time.Hour, t.ReservationTTL))
}

func badSetting(name, accepts string) error {
	return usageError{fmt.Errorf("%s %s", name, accepts)}
}

func require(ok bool, name, accepts string) error {
	if ok {
		return nil
	}
	return badSetting(name, accepts)
}

var prefixPattern = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9._-]{0,63}$`)

// check returns the strategies for products and for the election, or the first bad setting.
func (s *settings) check() (products, leader strategy, err error) {
	products, productsErr := findStrategy("LOCK_STRATEGY", s.LockStrategy, nil)
	leader, leaderErr := findStrategy("LEADER_STRATEGY", s.LeaderStrategy, strategy.isLease)
	host, port, addrErr := net.SplitHostPort(s.ListenAddr)
	_, portErr := strconv.ParseUint(port, 10, 16)
	const overselling = "can oversell; set ALLOW_OVERSELL=true if that is what you want to see"
	return products, leader, cmp.Or(productsErr, leaderErr,
		require(products.Kind != controlKind || bool(s.AllowOversell), "LOCK_STRATEGY="+products.Name, overselling),
		require(bool(s.Fencing || s.AllowOversell), "FENCING=false", overselling),
		require(bool(s.LockRenew) || !products.Session, "LOCK_RENEW", "must be true with "+products.Name+", whose sessions have no fixed lease"),
		require(s.LockTTL >= 100*time.Millisecond && s.LockTTL <= time.Hour, "LOCK_TTL", "must be from 100ms to 1h"),
		require(s.LockWait >= 10*time.Millisecond && s.LockWait <= time.Hour, "LOCK_WAIT", "must be from 10ms to 1h"),
		require(prefixPattern.MatchString(s.LockPrefix), "LOCK_PREFIX", "must be 1 to 64 letters, digits, '.', '_' or '-', the first a letter or digit"),
		require(s.BatchMax >= 1 && s.BatchMax <= 100_000, "BATCH_MAX", "must be from 1 to 100000"),
		require(s.QueueMax >= 1, "QUEUE_MAX", "must be at least 1"),
		require(s.ReservationTTL > 0, "RESERVATION_TTL", "must be a positive duration, such as 15m"),
		require(s.SimulatedWork >= 0 && s.SimulatedWork < s.LockWait, "SIMULATED_WORK", "must be from 0s to less than LOCK_WAIT"),
		require(s.SimulatedWorkPerOrder >= 0 && s.SimulatedWorkPerOrder < s.LockWait, "SIMULATED_WORK_PER_ORDER", "must be from 0s to less than LOCK_WAIT"),
		require(s.reservationMax() >= s.ReservationTTL, "RESERVATION_MAX", "must be at least RESERVATION_TTL"),
		require(addrErr == nil && portErr == nil, "LISTEN_ADDR", "must be host:port, such as 127.0.0.1:8080"),
		require((s.APIToken == "") == (s.AdminToken == ""), "API_TOKEN and ADMIN_TOKEN", "must both be set, or neither"),
		require(s.APIToken == "" || s.APIToken != s.AdminToken, "API_TOKEN and ADMIN_TOKEN", "must differ"),
		require(s.APIToken != "" || api.IsLoopback(host), "LISTEN_ADDR", "must be a loopback address unless API_TOKEN and ADMIN_TOKEN are set"),
		require(bool(s.TraceHolds || !s.TraceBarrier), "TRACE_BARRIER", "needs TRACE_HOLDS=true"),
		s.checkRollout(),
	)
}

// A boolean is a flag that also takes its value after a space, as the other settings do.
type boolean bool

// Decode implements kong.MapperValue.
func (b *boolean) Decode(ctx *kong.DecodeContext) error {
	if !ctx.Scan.Peek().IsValue() {
		*b = true
		return nil
	}
	switch value := ctx.Scan.Pop().String(); strings.ToLower(value) {
	case "true", "1", "yes", "on":
		*b = true
	case "false", "0", "no", "off":
		*b = false
	default:
		return fmt.Errorf("must be true or false, not %q", value)
	}
	return nil
}

// IsBool implements kong.BoolMapperValue.
func (*boolean) IsBool() bool { return true }

// list splits a comma-separated setting.
func list(text string) []string {
	return strings.FieldsFunc(text, func(r rune) bool { return r == ',' || unicode.IsSpace(r) })
}
