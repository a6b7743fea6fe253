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
	DatabaseURL string `env:"DATABASE_URL" placeholder:"URL" help:"PostgreSQL connection string. Required."`
}

func (s databaseSetting) database() (postgres.Database, error) {
	if s.DatabaseURL == "" {
		const why = "is required, such as postgres://user:password@host:5432/shop"
		return postgres.Database{}, settingError("DATABASE_URL", why)
	}
	db, err := postgres.Parse(s.DatabaseURL)
	if err != nil {
		return db, settingError("DATABASE_URL", err.Error())
	}
	return db, nil
}

// serveSettings are all the settings that `shop serve` reads from its flags and its environment.
type serveSettings struct {
	databaseSetting    `embed:""`
	lockServerSettings `embed:"" group:"locks"`
	instanceSettings   `embed:"" group:"instance"`
	rolloutSettings    `embed:""`

	ListenAddr   string   `env:"LISTEN_ADDR" default:"127.0.0.1:8080" help:"${listen_addr_help}"`
	TraceHolds   boolFlag `env:"TRACE_HOLDS" default:"false" help:"${trace_holds_help}"`
	TraceBarrier boolFlag `env:"TRACE_BARRIER" default:"false" help:"${trace_barrier_help}"`
}

var serveSettingsHelp = helpTexts{
	"listen_addr_help": "Address to listen on. Any address other than loopback requires API_TOKEN and " +
		"ADMIN_TOKEN.",
	"trace_holds_help": "Print a JSON line for each claim, read, write, refusal and conflict.",
	"trace_barrier_help": "For the lab, with TRACE_HOLDS. The line 'stop' on standard input pauses the next batch " +
		"before its write, and the line 'go' resumes it.",
}

// instanceSettings are the settings of `shop serve` that `shop up` also accepts, and passes on to its instances.
type instanceSettings struct {
	APIToken   string `env:"API_TOKEN" help:"Bearer token for orders and reads."`
	AdminToken string `env:"ADMIN_TOKEN" help:"Bearer token for all routes, including those that manage products."`

	LockStrategy   string        `env:"LOCK_STRATEGY" default:"pg-row" help:"One of: ${strategies}."`
	LeaderStrategy string        `env:"LEADER_STRATEGY" default:"pg-lease" help:"${leader_strategy_help}"`
	LockTTL        time.Duration `env:"LOCK_TTL" default:"5s" help:"Length of a lease."`
	LockRenew      boolFlag      `env:"LOCK_RENEW" default:"true" help:"${lock_renew_help}"`
	LockWait       time.Duration `env:"LOCK_WAIT" default:"10s" help:"${lock_wait_help}"`
	LockPrefix     string        `env:"LOCK_PREFIX" default:"shop" help:"Separates deployments on one lock server."`
	Fencing        boolFlag      `env:"FENCING" default:"true" help:"Have PostgreSQL check each lease's fencing token."`
	AllowOversell  boolFlag      `env:"ALLOW_OVERSELL" default:"false" help:"${allow_oversell_help}"`

	BatchMax       int           `env:"BATCH_MAX" default:"512" help:"Maximum number of requests in one batch."`
	QueueMax       int           `env:"QUEUE_MAX" default:"20000" help:"${queue_max_help}"`
	ReservationTTL time.Duration `env:"RESERVATION_TTL" default:"15m" help:"${reservation_ttl_help}"`
	ReservationMax time.Duration `env:"RESERVATION_MAX" placeholder:"24h" help:"${reservation_max_help}"`

	SimulatedWork         time.Duration `env:"SIMULATED_WORK" default:"0s" help:"${simulated_work_help}"`
	SimulatedWorkPerOrder time.Duration `env:"SIMULATED_WORK_PER_ORDER" default:"0s" help:"${sleep_per_order_help}"`
}

var instanceSettingsHelp = helpTexts{
	"leader_strategy_help": "Lease strategy for electing the leader, which expires orders.",
	"lock_renew_help":      "Enable the watchdog, which renews a lease every third of LOCK_TTL.",
	"lock_wait_help":       "How long a request may wait in the queue and for locks before its write is sent.",
	"queue_max_help":       "Maximum number of queued requests in one instance. Beyond that, requests get 503 busy.",
	"reservation_ttl_help": "How long an unconfirmed order holds its units.",
	"reservation_max_help": "Maximum lifetime of a reservation, including extensions (default: 24h, or " +
		"RESERVATION_TTL if that is longer).",
	"simulated_work_help":  "Time to sleep between each batch's read and its write, to simulate business logic.",
	"sleep_per_order_help": "Additional sleep for each request that a batch accepts.",
	"allow_oversell_help":  "Permit the unsafe settings: the strategies none and local, and FENCING=false.",
}

// reservationMax returns RESERVATION_MAX, or its default.
func (s instanceSettings) reservationMax() time.Duration {
	if s.ReservationMax != 0 {
		return s.ReservationMax
	}
	return max(24*time.Hour, s.ReservationTTL)
}

var prefixPattern = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9._-]{0,63}$`)

// chosenStrategies are the strategies that LOCK_STRATEGY and LEADER_STRATEGY name.
type chosenStrategies struct {
	forProducts strategy
	forElection strategy
}

// validate returns the chosen strategies, or an error for the first invalid setting.
func (s *serveSettings) validate() (chosenStrategies, error) {
	productStrategy, err := findStrategy("LOCK_STRATEGY", s.LockStrategy, anyStrategy)
	if err != nil {
		return chosenStrategies{}, err
	}
	leaderStrategy, err := findStrategy("LEADER_STRATEGY", s.LeaderStrategy, strategy.isLease)
	if err != nil {
		return chosenStrategies{}, err
	}

	err = cmp.Or(
		s.checkLocking(productStrategy),
		s.checkEngine(),
		s.checkAccess(),
		require(bool(s.TraceHolds || !s.TraceBarrier), "TRACE_BARRIER", "needs TRACE_HOLDS=true"),
		s.checkRollout(),
	)
	return chosenStrategies{forProducts: productStrategy, forElection: leaderStrategy}, err
}

func (s *serveSettings) checkLocking(productStrategy strategy) error {
	const canOversell = "can oversell; set ALLOW_OVERSELL=true if that is what you want to see"
	mayOversell := bool(s.AllowOversell)
	return cmp.Or(
		require(mayOversell || productStrategy.Kind != controlKind,
			"LOCK_STRATEGY="+productStrategy.Name, canOversell),
		require(mayOversell || bool(s.Fencing), "FENCING=false", canOversell),
		require(bool(s.LockRenew) || !productStrategy.UsesSession,
			"LOCK_RENEW", "must be true with "+productStrategy.Name+", whose sessions have no fixed lease"),
		require(inRange(s.LockTTL, 100*time.Millisecond, time.Hour), "LOCK_TTL", "must be from 100ms to 1h"),
		require(inRange(s.LockWait, 10*time.Millisecond, time.Hour), "LOCK_WAIT", "must be from 10ms to 1h"),
		require(prefixPattern.MatchString(s.LockPrefix),
			"LOCK_PREFIX", "must be 1 to 64 letters, digits, '.', '_' or '-', the first a letter or digit"),
	)
}

func (s *serveSettings) checkEngine() error {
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

func (s *serveSettings) checkAccess() error {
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

// A boolFlag is a boolean flag that also accepts its value as a separate argument, as in `--fencing false`.
// kong's own boolean flags accept only `--fencing=false`.
type boolFlag bool

// Decode implements kong.MapperValue.
func (b *boolFlag) Decode(ctx *kong.DecodeContext) error {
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
func (*boolFlag) IsBool() bool { return true }
