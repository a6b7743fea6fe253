package main

import (
	"context"
	"flag"

	etcdflags "go.etcd.io/etcd/pkg/v3/flags"
	"go.etcd.io/etcd/server/v3/embed"
)

// etcdCmd runs an embedded etcd server, so that the local stack needs no installed etcd.
type etcdCmd struct {
	Flags []string `arg:"" optional:""`
}

func (c *etcdCmd) Run(ctx context.Context) error {
	config := embed.NewConfig()
	flags := flag.NewFlagSet("etcd", flag.ContinueOnError)
	config.AddFlags(flags)
	if err := flags.Parse(c.Flags); err != nil {
		return err
	}

	config.ListenPeerUrls = etcdflags.UniqueURLsFromFlag(flags, "listen-peer-urls")
	config.AdvertisePeerUrls = etcdflags.UniqueURLsFromFlag(flags, "initial-advertise-peer-urls")
	config.ListenClientUrls = etcdflags.UniqueURLsFromFlag(flags, "listen-client-urls")
	config.AdvertiseClientUrls = etcdflags.UniqueURLsFromFlag(flags, "advertise-client-urls")
	config.ListenMetricsUrls = etcdflags.UniqueURLsFromFlag(flags, "listen-metrics-urls")

	server, err := embed.StartEtcd(config)
	if err != nil {
		return err
	}
	defer server.Close()

	select {
	case <-ctx.Done():
		return nil
	case err := <-server.Err():
		return err
	}
}
