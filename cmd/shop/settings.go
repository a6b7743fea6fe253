package main

import (
	"cmp"
	"fmt"
	"regexp"
	"strings"
	"time"

	"github.com/alecthomas/kong"

	"shop/internal/api"
	"shop/internal/postgres"
)

type databaseSetting struct {
	DatabaseURL string `env:"DATABASE_URL" placeholder:"URL" help:"PostgreSQL, as pgx reads it. Required."`
}

func (s databaseSetting) database() (postgres.Database, error) {
	if s.DatabaseURL == "" {
		const why = "is required, such as postgres://user:password@host:5432/shop"
		return postgres.Database{}, badSetting("DATABASE_URL", why)
	}
	db, err := postgres.Parse(s.DatabaseURL)
	if err != nil {
		return db, badSetting("DATABASE_URL", err.Error())
	}
	return db, nil
}

// settings are all that `shop serve` reads from its flags and its environment.
type settings struct {
	databaseSetting `embed:""`
	lockServers     `embed:"" group:"locks"`
	tuning          `embed:"" group:"tuning"`
	rollout         `embed:""`

	ListenAddr   string  `env:"LISTEN_ADDR" default:"127.0.0.1:8080" help:"${listen_addr_help}"`
	TraceHolds   boolean `env:"TRACE_HOLDS" default:"false" help:"${trace_holds_help}"`
	TraceBarrier boolean `env:"TRACE_BARRIER" default:"false" help:"${trace_barrier_help}"`
}

var settingsHelp = kong.Vars{
	"listen_addr_help":   "Where to listen. Beyond loopback, tokens are needed.",
	"trace_holds_help":   "Print a JSON line for each claim, read, write, refusal and conflict.",
	"trace_barrier_help": "For the lab: with TRACE_HOLDS, a line on standard input stops a batch before its write.",
}

// tuning has the settings that `shop up` passes on to its instances.
type tuning struct {
	APIToken   string `env:"API_TOKEN" help:"Bearer token for orders and reads."`
	AdminToken string `env:"ADMIN_TOKEN" help:"Bearer token that may also create and restock."`

	LockStrategy   string        `env:"LOCK_STRATEGY" default:"pg-row" help:"One of: ${strategies}."`
	LeaderStrategy string        `env:"LEADER_STRATEGY" default:"pg-lease" help:"${leader_strategy_help}"`
	LockTTL        time.Duration `env:"LOCK_TTL" default:"5s" help:"Length of a lease."`
	LockRenew      boolean       `env:"LOCK_RENEW" default:"true" help:"${lock_renew_help}"`
	LockWait       time.Duration `env:"LOCK_WAIT" default:"10s" help:"${lock_wait_help}"`
	LockPrefix     string        `env:"LOCK_PREFIX" default:"shop" help:"Keeps deployments on one lock server apart."`
	Fencing        boolean       `env:"FENCING" default:"true" help:"Have PostgreSQL check each lease's fencing token."`
	AllowOversell  boolean       `env:"ALLOW_OVERSELL" default:"false" help:"Needed for none, local or FENCING=false."`

	BatchMax       int           `env:"BATCH_MAX" default:"512" help:"Requests served in one batch."`
	QueueMax       int           `env:"QUEUE_MAX" default:"20000" help:"${queue_max_help}"`
	ReservationTTL time.Duration `env:"RESERVATION_TTL" default:"15m" help:"${reservation_ttl_help}"`
	ReservationMax time.Duration `env:"RESERVATION_MAX" placeholder:"24h" help:"${reservation_max_help}"`

	SimulatedWork         time.Duration `env:"SIMULATED_WORK" default:"0s" help:"${simulated_work_help}"`
	SimulatedWorkPerOrder time.Duration `env:"SIMULATED_WORK_PER_ORDER" default:"0s" help:"${sleep_per_order_help}"`
}

var tuningHelp = kong.Vars{
	"leader_strategy_help": "The lease strategy that elects the instance that expires orders.",
	"lock_renew_help":      "The watchdog: renew a lease every third of its length.",
	"lock_wait_help":       "How long a request may wait until its write is sent.",
	"queue_max_help":       "Requests waiting in this instance; more are told busy.",
	"reservation_ttl_help": "How long an unconfirmed order holds its units.",
	"reservation_max_help": "No reservation lasts longer from its creation. The default is RESERVATION_TTL if " +
		"that is longer.",
	"simulated_work_help":  "A sleep between read and write, standing for business logic.",
	"sleep_per_order_help": "More of that sleep, for each request that the batch grants.",
}

// reservationMax returns RESERVATION_MAX, or its default.
func (t tuning) reservationMax() time.Duration {
	if t.ReservationMax != 0 {
		return t.ReservationMax
	}
	return max(24*time.Hour, t.ReservationTTL)
}

var prefixPattern = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9._-]{0,63}$`)

// chosenStrategies are the strategies that LOCK_STRATEGY and LEADER_STRATEGY name.
type chosenStrategies struct {
	products strategy
	leader   strategy
}

// check returns the chosen strategies, or an error for the first bad setting.
func (s *settings) check() (chosenStrategies, error) {
	products, err := findStrategy("LOCK_STRATEGY", s.LockStrategy, anyStrategy)
	if err != nil {
		return chosenStrategies{}, err
	}
	leader, err := findStrategy("LEADER_STRATEGY", s.LeaderStrategy, strategy.isLease)
	if err != nil {
		return chosenStrategies{}, err
	}

	err = cmp.Or(
		s.checkLocking(products),
		s.checkEngine(),
		s.checkAccess(),
		require(bool(s.TraceHolds || !s.TraceBarrier), "TRACE_BARRIER", "needs TRACE_HOLDS=true"),
		s.checkRollout(),
	)
	return chosenStrategies{products: products, leader: leader}, err
}

func (s *settings) checkLocking(products strategy) error {
	const canOversell = "can oversell; set ALLOW_OVERSELL=true if that is what you want to see"
	return cmp.Or(
		require(products.Kind != controlKind || bool(s.AllowOversell), "LOCK_STRATEGY="+products.Name, canOversell),
		require(bool(s.Fencing || s.AllowOversell), "FENCING=false", canOversell),
		require(bool(s.LockRenew) || !products.Session,
			"LOCK_RENEW", "must be true with "+products.Name+", whose sessions have no fixed lease"),
		require(inRange(s.LockTTL, 100*time.Millisecond, time.Hour), "LOCK_TTL", "must be from 100ms to 1h"),
		require(inRange(s.LockWait, 10*time.Millisecond, time.Hour), "LOCK_WAIT", "must be from 10ms to 1h"),
		require(prefixPattern.MatchString(s.LockPrefix),
			"LOCK_PREFIX", "must be 1 to 64 letters, digits, '.', '_' or '-', the first a letter or digit"),
	)
}

func (s *settings) checkEngine() error {
	belowLockWait := func(name string, work time.Duration) error {
		return require(work >= 0 && work < s.LockWait, name, "must be from 0s to less than LOCK_WAIT")
	}
	return cmp.Or(
		require(inRange(s.BatchMax, 1, 100_000), "BATCH_MAX", "must be from 1 to 100000"),
		require(s.QueueMax >= 1, "QUEUE_MAX", "must be at least 1"),
		require(s.ReservationTTL > 0, "RESERVATION_TTL", "must be a positive duration, such as 15m"),
		belowLockWait("SIMULATED_WORK", s.SimulatedWork),
		belowLockWait("SIMULATED_WORK_PER_ORDER", s.SimulatedWorkPerOrder),
		require(s.reservationMax() >= s.ReservationTTL, "RESERVATION_MAX", "must be at least RESERVATION_TTL"),
	)
}

func (s *settings) checkAccess() error {
	host, isAddress := hostOf(s.ListenAddr)
	hasAPIToken, hasAdminToken := s.APIToken != "", s.AdminToken != ""
	return cmp.Or(
		require(isAddress, "LISTEN_ADDR", "must be host:port, such as 127.0.0.1:8080"),
		require(hasAPIToken == hasAdminToken, "API_TOKEN and ADMIN_TOKEN", "must both be set, or neither"),
		require(!hasAPIToken || s.APIToken != s.AdminToken, "API_TOKEN and ADMIN_TOKEN", "must differ"),
		require(hasAPIToken || api.IsLoopback(host),
			"LISTEN_ADDR", "must be a loopback address unless API_TOKEN and ADMIN_TOKEN are set"),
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

	value := ctx.Scan.Pop().String()
	switch strings.ToLower(value) {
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
