package main

import (
	"cmp"
	"context"
	"log/slog"
	"time"
)

// rolloutSettings let instances be replaced one at a time with no failed request.
type rolloutSettings struct {
	APITokenPrevious   string        `env:"API_TOKEN_PREVIOUS" help:"${api_token_previous_help}"`
	AdminTokenPrevious string        `env:"ADMIN_TOKEN_PREVIOUS" help:"${admin_token_previous_help}"`
	ShutdownDelay      time.Duration `env:"SHUTDOWN_DELAY" default:"0s" help:"${shutdown_delay_help}"`
}

var rolloutHelp = helpTexts{
	"admin_token_previous_help": "The old ADMIN_TOKEN, which is still accepted during a rotation.",
	"shutdown_delay_help":       "How long to keep serving after SIGTERM, while /readyz returns 503.",
	"api_token_previous_help":   "The old API_TOKEN, which is still accepted during a rotation.",
}

func (s *serveSettings) checkRollout() error {
	const (
		needsTokens = "needs API_TOKEN and ADMIN_TOKEN to be set"
		consequence = ", or holders of an API token would become admins"
	)
	oldAPI, oldAdmin := s.APITokenPrevious, s.AdminTokenPrevious
	return cmp.Or(
		require(oldAPI == "" || s.APIToken != "", "API_TOKEN_PREVIOUS", needsTokens),
		require(oldAdmin == "" || s.AdminToken != "", "ADMIN_TOKEN_PREVIOUS", needsTokens),
		require(oldAPI == "" || (oldAPI != s.AdminToken && oldAPI != oldAdmin),
			"API_TOKEN_PREVIOUS", "must differ from ADMIN_TOKEN and ADMIN_TOKEN_PREVIOUS"+consequence),
		require(oldAdmin == "" || oldAdmin != s.APIToken,
			"ADMIN_TOKEN_PREVIOUS", "must differ from API_TOKEN"+consequence),
		require(inRange(s.ShutdownDelay, 0, time.Hour), "SHUTDOWN_DELAY", "must be from 0s to 1h"),
	)
}

// withShutdownDelay returns a context that ends SHUTDOWN_DELAY after ctx does. The stop signal ends ctx.
func (r rolloutSettings) withShutdownDelay(
	ctx context.Context, log *slog.Logger,
) (context.Context, context.CancelFunc) {
	serving, stop := context.WithCancel(context.WithoutCancel(ctx))
	context.AfterFunc(ctx, func() {
		if r.ShutdownDelay > 0 {
			log.Info("draining", "delay", r.ShutdownDelay.String())
		}
		time.AfterFunc(r.ShutdownDelay, stop)
	})
	return serving, stop
}
