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
	URL         []string      `placeholder:"URL" help:"The instances, comma-separated (default: those of the running shop up)."`
	DataDir     string        `default:"${data_dir}" placeholder:"DIR" help:"Without --url, the folder of that shop up (default: ${default})."`
	Stock       int64         `default:"1000" help:"Units of each new product."`
	Buyers      *int          `placeholder:"N" help:"Orders to send, each for one unit of every product in its cart (default: 10 × stock, or as many as --duration takes)."`
	Rate        int           `default:"0" help:"Requests a second; 0 is as fast as possible."`
	Duration    time.Duration `placeholder:"5m" help:"Send no more after this long."`
	InFlight    int           `default:"256" help:"Requests open at once, at most."`
	APIToken    string        `env:"API_TOKEN" help:"The instances' token for orders."`
	AdminToken  string        `env:"ADMIN_TOKEN" help:"Their token for creating the products."`
	DatabaseURL string        `placeholder:"URL" help:"Their PostgreSQL, to check the ledger itself. It is only read."`
	Out         string        `placeholder:"DIR" help:"Folder for the results (default: a new one, results/loadtest-STRATEGY-TIME)."`
	Verbose     bool          `help:"Also print all figures of the run."`

	loadtest.ShapeFlags `embed:""`
	Seed                uint64 `default:"1" help:"Seed of the random carts."`
}

// maxBuyers bounds the history, which is kept in memory to be judged.
const maxBuyers = 5_000_000

func (c *loadtestCmd) Run(ctx context.Context, call *kong.Context) error {
	shape, err := c.Resolve()
	if err != nil {
		return usageError{err}
	}
	buyers := int(min(10*c.Stock, maxBuyers))
	switch {
	case c.Buyers != nil:
		buyers = *c.Buyers
	case c.Duration > 0:
		buyers = maxBuyers
	}
	err = cmp.Or(
		require(c.Stock >= 1 && c.Stock <= 1e15, "--stock", "must be from 1 to 10^15"),
		require(buyers >= 1 && buyers <= maxBuyers, "--buyers", "must be from 1 to 5000000"),
		require(c.Rate >= 0 && c.Rate <= 1_000_000,
			"--rate", "must be from 1 to 1000000, or 0 for as fast as possible"),
		require(c.Duration >= 0 && c.Duration <= time.Hour, "--duration", "must be positive and at most 1h"),
		require(c.InFlight >= 1 && c.InFlight <= 10_000, "--in-flight", "must be from 1 to 10000"),
	)
	if err != nil {
		return err
	}
	if c.DatabaseURL != "" {
		if _, err := postgres.Parse(c.DatabaseURL); err != nil {
			return badSetting("--database-url", err.Error())
		}
	}
	target, err := c.target(givenFlags(call))
	if err != nil {
		return err
	}
	return loadtest.Sale(ctx, loadtest.SaleOptions{
		Output: output(call, c.Out, c.Verbose), Target: target, ProgramName: os.Args[0],
		Strategies: describe(strategyNames(nil)), Shape: shape, Seed: c.Seed, Stock: c.Stock,
		Buyers: buyers, Rate: c.Rate, InFlight: c.InFlight, Duration: cmp.Or(c.Duration, 5*time.Minute),
	})
}

// target is the instances that --url names, or else the running `shop up`.
func (c *loadtestCmd) target(given []string) (loadtest.Target, error) {
	if slices.Contains(given, "url") {
		urls, err := baseURLs(list(strings.Join(c.URL, ",")))
		named := loadtest.Target{URLs: urls, APIToken: c.APIToken, AdminToken: c.AdminToken, DatabaseURL: c.DatabaseURL}
		return named, cmp.Or(err, require(!slices.Contains(given, "data-dir"), "--data-dir", "cannot go with --url"))
	}

	found, err := loadtest.FindRunning(c.DataDir)
	if errors.Is(err, loadtest.ErrNotRunning) {
		start := "make up, or " + loadtest.ShellWord(os.Args[0]) + " up"
		if c.DataDir != loadtest.DefaultDataDir {
			start = loadtest.ShellWord(os.Args[0]) + " up --data-dir " + loadtest.ShellWord(c.DataDir)
		}
		return found, usageError{fmt.Errorf("%w in %s, so nothing was sent.\n"+
			"Start one in another terminal, and wait until it is ready: %s\n"+
			"Or name other instances with --url", err, c.DataDir, start)}
	}

	// A flag overrides what the stack says of itself. A variable does not, since it may be meant for another shop.
	if slices.Contains(given, "api-token") {
		found.APIToken = c.APIToken
	}
	if slices.Contains(given, "admin-token") {
		found.AdminToken = c.AdminToken
	}
	found.DatabaseURL = cmp.Or(c.DatabaseURL, found.DatabaseURL)
	return found, err
}

// baseURLs takes addresses as curl does: http is assumed.
func baseURLs(addresses []string) ([]string, error) {
	for i, address := range addresses {
		if !strings.Contains(address, "://") {
			address = "http://" + address
		}
		u, err := url.Parse(address)
		isWeb := err == nil && (u.Scheme == "http" || u.Scheme == "https") && u.Hostname() != ""
		if !isWeb || u.User != nil || strings.ContainsAny(address, "?#") {
			return nil, badSetting("--url",
				"must be comma-separated base URLs with no password or query, such as http://127.0.0.1:8080")
		}
		addresses[i] = strings.TrimSuffix(strings.TrimRight(u.String(), "/"), "/v1")
	}
	return addresses, require(len(addresses) > 0, "--url", "must name an instance, such as http://127.0.0.1:8080")
}
