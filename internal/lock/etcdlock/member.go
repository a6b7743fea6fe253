package etcdlock

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"
	"golang.org/x/sync/singleflight"
	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
)

// A member is a connection to one member of the etcd cluster.
//
// A member logs in by itself: before its first request, and again whenever etcd refuses its auth token.
// If etcd's client had the password, it would log in for every watch and every renewal,
// and each login costs the server a bcrypt hash.
type member struct {
	endpoint           string
	username, password string
	client             *clientv3.Client

	authToken   atomic.Pointer[string] // nil while the member is not logged in; empty if etcd needs no login
	logins      singleflight.Group     // merges concurrent logins
	isVersionOK atomic.Bool            // the server's version has passed checkVersion
}

// newMember returns a member for endpoint. It does no I/O.
func (l *Lock) newMember(endpoint string) (m *member, err error) {
	m = &member{endpoint: endpoint, username: l.cluster.Username, password: l.cluster.Password}

	// Keep the delay between dials short. By default, gRPC lets it grow to two minutes.
	redial := grpc.ConnectParams{
		Backoff: backoff.Config{
			BaseDelay:  50 * time.Millisecond,
			Multiplier: 1.5,
			Jitter:     0.2,
			MaxDelay:   250 * time.Millisecond,
		},
		MinConnectTimeout: 5 * time.Second,
	}
	m.client, err = clientv3.New(clientv3.Config{
		Context:              l.lifetime,
		Endpoints:            []string{endpoint},
		TLS:                  l.cluster.TLS,
		Logger:               zap.NewNop(),
		DialKeepAliveTime:    10 * time.Second,
		DialKeepAliveTimeout: l.config.TTL,
		DialOptions:          []grpc.DialOption{grpc.WithPerRPCCredentials(m), grpc.WithConnectParams(redial)},
		// Lock.sendWithRetries does the retrying. By default, the client would resend a stale auth token 100 times.
		MaxUnaryRetries: 1,
	})
	return m, err
}

// GetRequestMetadata gives gRPC the auth token to send with each request.
func (m *member) GetRequestMetadata(context.Context, ...string) (map[string]string, error) {
	if token := m.authToken.Load(); token != nil && *token != "" {
		return map[string]string{rpctypes.TokenFieldNameGRPC: *token}, nil
	}
	return map[string]string{}, nil
}

// RequireTransportSecurity lets the auth token travel without TLS, as etcd's own client does.
func (*member) RequireTransportSecurity() bool { return false }

// send sends a request. It logs in first if the member has a username but no auth token.
// If etcd refuses the auth token, send logs in again and retries the request once.
func (m *member) send(ctx context.Context, request requestFunc) error {
	token := m.authToken.Load()
	if m.username == "" || token != nil {
		err := request(ctx, m.client)
		if m.username == "" || !needsLogin(err) {
			return err
		}
		// Discard the stale auth token, because etcd refuses even a login request that carries it.
		m.authToken.CompareAndSwap(token, nil)
	}

	// Concurrent requests share one login, which continues even if they are cancelled.
	loginDone := m.logins.DoChan("", func() (any, error) { return nil, m.login() })
	select {
	case login := <-loginDone:
		if login.Err != nil {
			return login.Err
		}
		return request(ctx, m.client)
	case <-ctx.Done():
		return ctx.Err()
	}
}

// needsLogin reports whether etcd refused a request because its auth token was stale or missing.
func needsLogin(err error) bool {
	return errors.Is(err, rpctypes.ErrInvalidAuthToken) ||
		errors.Is(err, rpctypes.ErrAuthOldRevision) ||
		errors.Is(err, rpctypes.ErrUserEmpty)
}

func (m *member) login() error {
	if m.authToken.Load() != nil {
		return nil
	}

	ctx, cancel := context.WithTimeout(clientv3.WithRequireLeader(m.client.Ctx()), 30*time.Second)
	defer cancel()
	credentials := &pb.AuthenticateRequest{Name: m.username, Password: m.password}
	reply, err := pb.NewAuthClient(m.client.ActiveConnection()).Authenticate(ctx, credentials)
	err = rpctypes.Error(err)
	if err != nil && !errors.Is(err, rpctypes.ErrAuthNotEnabled) {
		return err
	}
	m.authToken.Store(new(reply.GetToken()))
	return nil
}

// probe makes a linearizable read, which needs a quorum. It also checks the server's version, until one check passes.
// probe calls gRPC directly, because etcd's client would wait for a connection and not report why connecting failed.
func (m *member) probe(ctx context.Context, etcdKey string) error {
	return m.send(clientv3.WithRequireLeader(ctx), func(ctx context.Context, client *clientv3.Client) error {
		read := &pb.RangeRequest{Key: []byte(etcdKey), CountOnly: true}
		_, err := pb.NewKVClient(client.ActiveConnection()).Range(ctx, read)
		if err != nil || m.isVersionOK.Load() {
			return rpctypes.Error(err)
		}

		err = checkServerVersion(ctx, client)
		m.isVersionOK.Store(err == nil)
		return err
	})
}

func checkServerVersion(ctx context.Context, client *clientv3.Client) error {
	report, err := pb.NewMaintenanceClient(client.ActiveConnection()).Status(ctx, &pb.StatusRequest{})
	err = rpctypes.Error(err)
	if errors.Is(err, rpctypes.ErrPermissionDenied) {
		return nil // Only etcd 3.6 and later deny this request to a user, and those are new enough.
	}
	if err != nil {
		return err
	}
	return checkVersion(report.Version)
}

// checkVersion returns an error if version is older than 3.3. It accepts a version that it cannot parse.
func checkVersion(version string) error {
	var major, minor int
	_, err := fmt.Sscanf(version, "%d.%d", &major, &minor)
	tooOld := major < 3 || (major == 3 && minor < 3)
	if err == nil && tooOld {
		return fmt.Errorf("etcd %s is too old: shop needs 3.3 or later", version)
	}
	return nil
}
