package main

import (
	"cmp"
	"context"
	"log/slog"
	"time"
)

// rollout is the settings that let instances be replaced one by one with no failed request.
type rollout struct {
	APITokenPrevious   string        `env:"API_TOKEN_PREVIOUS" help:"Also accepted, while API_TOKEN is being changed."`
	AdminTokenPrevious string        `env:"ADMIN_TOKEN_PREVIOUS" help:"Also accepted, while ADMIN_TOKEN is being changed."`
	ShutdownDelay      time.Duration `env:"SHUTDOWN_DELAY" default:"0s" help:"After SIGTERM, how long to go on serving with /readyz at 503."`
}

func (s *settings) checkRollout() error {
	const promotes = ", or holders of an API token would become admins"
	oldAPI, oldAdmin := s.APITokenPrevious, s.AdminTokenPrevious
	return cmp.Or(
		require(oldAPI == "" || s.APIToken != "", "API_TOKEN_PREVIOUS", "needs API_TOKEN and ADMIN_TOKEN to be set"),
		require(oldAdmin == "" || s.AdminToken != "", "ADMIN_TOKEN_PREVIOUS", "needs API_TOKEN and ADMIN_TOKEN to be set"),
		require(oldAPI == "" || oldAPI != s.AdminToken && oldAPI != oldAdmin, "API_TOKEN_PREVIOUS", "must differ from ADMIN_TOKEN and ADMIN_TOKEN_PREVIOUS"+promotes),
		require(oldAdmin == "" || oldAdmin != s.APIToken, "ADMIN_TOKEN_PREVIOUS", "must differ from API_TOKEN"+promotes),
		require(s.ShutdownDelay >= 0 && s.ShutdownDelay <= time.Hour, "SHUTDOWN_DELAY", "must be from 0s to 1h"),
	)
}

// afterShutdownDelay returns a context that ends SHUTDOWN_DELAY after signalled does.
func (r rollout) afterShutdownDelay(signalled context.Context, log *slog.Logger) (context.Context, context.CancelFunc) {
	serving, stop := context.WithCancel(context.WithoutCancel(signalled))
	context.AfterFunc(signalled, func() {
		if r.ShutdownDelay > 0 {
			log.Info("draining", "delay", r.ShutdownDelay.String())
		}
		time.AfterFunc(r.ShutdownDelay, stop)
	})
	return serving, stop
}
