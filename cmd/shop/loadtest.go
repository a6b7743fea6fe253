package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/url"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/alecthomas/kong"

	"shop/internal/postgres"
	"shop/loadtest"
)

type loadtestCmd struct {
	URL         []string      `placeholder:"URL" help:"${loadtest_url_help}"`
	DataDir     string        `default:"${data_dir}" placeholder:"DIR" help:"${loadtest_data_dir_help}"`
	Stock       int64         `default:"1000" help:"Units of each new product."`
	Buyers      *int          `placeholder:"N" help:"${loadtest_buyers_help}"`
	Rate        int           `default:"0" help:"Requests a second; 0 is as fast as possible."`
	Duration    time.Duration `placeholder:"5m" help:"Stop sending orders after this long."`
	InFlight    int           `default:"256" help:"Maximum number of concurrent requests."`
	APIToken    string        `env:"API_TOKEN" help:"Bearer token for placing orders."`
	AdminToken  string        `env:"ADMIN_TOKEN" help:"Bearer token for creating the products."`
	DatabaseURL string        `placeholder:"URL" help:"${loadtest_database_url_help}"`
	Out         string        `placeholder:"DIR" help:"${loadtest_out_help}"`
	Verbose     bool          `help:"Also print all figures of the run."`

	loadtest.ShapeFlags `embed:""`
	Seed                uint64 `default:"1" help:"Seed of the random carts."`
}

var loadtestHelp = helpTexts{
	"loadtest_url_help": "Base URLs of the instances, comma-separated (default: the instances that shop up is " +
		"running).",
	"loadtest_data_dir_help": "Without --url, test the instances that shop up is running in this data folder " +
		"(default: " + loadtest.DefaultDataDir + ").",
	"loadtest_buyers_help": "Orders to send, each for one unit of every product in its cart (default: 10 × " +
		"--stock, or as many as fit in --duration).",
	"loadtest_out_help": "Folder for the results (default: a new one, results/loadtest-STRATEGY-TIME).",
	"loadtest_database_url_help": "The instances' PostgreSQL, for checking the ledger directly. The test only " +
		"reads it.",
}

// maxBuyers limits --buyers, since the history of all requests stays in memory until it has been checked.
const maxBuyers = 5_000_000

func (c *loadtestCmd) Run(ctx context.Context, commandLine *kong.Context) error {
	// Resolve is a method of the embedded ShapeFlags. It returns the shape of the traffic, which is what buyers order.
	shape, err := c.Resolve()
	if err != nil {
		return usageError{err}
	}
	if err := c.checkFlags(); err != nil {
		return err
	}
	target, err := c.target(explicitFlags(commandLine))
	if err != nil {
		return err
	}

	return loadtest.Sale(ctx, loadtest.SaleOptions{
		Output:      labOutput(commandLine, c.Out, c.Verbose),
		Target:      target,
		ProgramName: os.Args[0],
		Strategies:  labStrategies(strategyNames(anyStrategy)),
		Shape:       shape,
		Seed:        c.Seed,
		Stock:       c.Stock,
		Buyers:      c.buyers(),
		Rate:        c.Rate,
		InFlight:    c.InFlight,
		Duration:    cmp.Or(c.Duration, 5*time.Minute),
	})
}

// buyers returns --buyers, or its default.
func (c *loadtestCmd) buyers() int {
	switch {
	case c.Buyers != nil:
		return *c.Buyers
	case c.Duration > 0:
		return maxBuyers
	default:
		return int(min(10*c.Stock, maxBuyers))
	}
}

// checkFlags returns an error for the first flag whose value is not accepted.
func (c *loadtestCmd) checkFlags() error {
	err := cmp.Or(
		require(inRange(c.Stock, 1, 1e15), "--stock", "must be from 1 to 10^15"),
		require(inRange(c.buyers(), 1, maxBuyers), "--buyers", "must be from 1 to 5000000"),
		require(inRange(c.Rate, 0, 1_000_000), "--rate", "must be from 1 to 1000000, or 0 for as fast as possible"),
		require(inRange(c.Duration, 0, time.Hour), "--duration", "must be positive and at most 1h"),
		require(inRange(c.InFlight, 1, 10_000), "--in-flight", "must be from 1 to 10000"),
	)
	if err != nil {
		return err
	}

	if c.DatabaseURL != "" {
		if _, err := postgres.Parse(c.DatabaseURL); err != nil {
			return settingError("--database-url", err.Error())
		}
	}
	return nil
}

// target returns the instances that --url names, or else those of the running `shop up`.
// explicit has the names of the flags that appear on the command line.
func (c *loadtestCmd) target(explicit []string) (loadtest.Target, error) {
	if slices.Contains(explicit, "url") {
		return c.targetFromURLs(explicit)
	}
	return c.targetFromLocalStack(explicit)
}

func (c *loadtestCmd) targetFromURLs(explicit []string) (loadtest.Target, error) {
	urls, err := parseBaseURLs(splitList(strings.Join(c.URL, ",")))
	if err != nil {
		return loadtest.Target{}, err
	}
	if slices.Contains(explicit, "data-dir") {
		return loadtest.Target{}, settingError("--data-dir", "cannot be used with --url")
	}
	return loadtest.Target{
		URLs:        urls,
		APIToken:    c.APIToken,
		AdminToken:  c.AdminToken,
		DatabaseURL: c.DatabaseURL,
	}, nil
}

func (c *loadtestCmd) targetFromLocalStack(explicit []string) (loadtest.Target, error) {
	target, err := loadtest.FindRunning(c.DataDir)
	if errors.Is(err, loadtest.ErrNotRunning) {
		return target, usageError{fmt.Errorf("%w in %s, so nothing was sent.\n"+
			"Start one in another terminal, and wait until it is ready: %s\n"+
			"Or name other instances with --url", err, c.DataDir, c.upCommand())}
	}
	if err != nil {
		return target, err
	}

	// A flag overrides what `shop up` has recorded.
	// An environment variable does not, since the variable may be meant for another deployment.
	if slices.Contains(explicit, "api-token") {
		target.APIToken = c.APIToken
	}
	if slices.Contains(explicit, "admin-token") {
		target.AdminToken = c.AdminToken
	}
	if c.DatabaseURL != "" {
		target.DatabaseURL = c.DatabaseURL
	}
	return target, nil
}

// upCommand returns what the user can type to start the local stack in --data-dir.
func (c *loadtestCmd) upCommand() string {
	program := loadtest.ShellQuote(os.Args[0])
	if c.DataDir == loadtest.DefaultDataDir {
		return "make up, or " + program + " up"
	}
	return program + " up --data-dir " + loadtest.ShellQuote(c.DataDir)
}

// parseBaseURLs checks the addresses of --url, and removes a trailing / or /v1. Like curl, it assumes http.
func parseBaseURLs(addresses []string) ([]string, error) {
	for i, address := range addresses {
		if !strings.Contains(address, "://") {
			address = "http://" + address
		}

		u, err := url.Parse(address)
		isHTTP := err == nil && (u.Scheme == "http" || u.Scheme == "https") && u.Hostname() != ""
		if !isHTTP || u.User != nil || strings.ContainsAny(address, "?#") {
			return nil, settingError("--url",
				"must be comma-separated base URLs with no password or query, such as http://127.0.0.1:8080")
		}
		addresses[i] = strings.TrimSuffix(strings.TrimRight(u.String(), "/"), "/v1")
	}
	return addresses, require(len(addresses) > 0, "--url", "must name an instance, such as http://127.0.0.1:8080")
}
