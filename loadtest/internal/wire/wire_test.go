package wire_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/redis/go-redis/v9"

	"shop/loadtest/internal/wire"
	"shop/loadtest/stack"
	"shop/loadtest/stack/stacktest"
)

func TestMain(m *testing.M) { stacktest.Main(m) }

func proxy(t *testing.T, protocol wire.Protocol, target string) (*wire.Network, string) {
	t.Helper()
	network := wire.NewNetwork()
	t.Cleanup(network.Close)
	return network, stacktest.Must(network.AddProxy(t.Context(), "server", protocol, target))(t)
}

func redisThrough(t *testing.T, protocol wire.Protocol, target, password string) (*wire.Network, *redis.Client) {
	t.Helper()
	network, addr := proxy(t, protocol, target)
	client := redis.NewClient(&redis.Options{Addr: addr, Password: password, MaxRetries: -1, ReadTimeout: -1})
	t.Cleanup(func() { _ = client.Close() })
	return network, client
}

func expectTexts(t *testing.T, network *wire.Network, want ...string) {
	t.Helper()
	var got []string
	for _, seen := range network.Observations() {
		got = append(got, seen.Message.Text)
	}
	if !slices.Equal(got, want) {
		t.Errorf("it saw %q, want %q", got, want)
	}
}

func stepsOf(network *wire.Network, send func()) (steps []wire.Step) {
	network.ResetObservations()
	send()
	for _, seen := range network.Observations() {
		steps = append(steps, seen.MainStep)
	}
	return steps
}

func TestPostgresStatementsAreShownWithoutLoginsPingsOrSecrets(t *testing.T) {
	pg := stacktest.Postgres(t)
	network, addr := proxy(t, wire.Postgres, pg.Addr)
	url := strings.Replace(pg.URLVia(addr), "sslmode=disable", "sslmode=prefer", 1)
	conn := stacktest.Must(pgx.Connect(t.Context(), url))(t)
	defer conn.Close(t.Context())
	for n := range 2 {
		stacktest.Check(t, conn.Ping(t.Context()))
		stacktest.Must(conn.Exec(t.Context(), "SELECT $1::int\n\t+ 2", n))(t)
	}
	_, _ = conn.Exec(t.Context(), "ALTER ROLE absent PASSWORD 'secret'")
	expectTexts(t, network, "SELECT $1::int + 2", "SELECT $1::int + 2", "ALTER ROLE absent PASSWORD '…'")
}

func TestRedisCommandsAreShownWithoutThePassword(t *testing.T) {
	server := stacktest.Must(stacktest.New(t).Redis(t.Context(), "--requirepass", "secret"))(t)
	network, client := redisThrough(t, wire.Redis, server.Addr, "secret")
	stacktest.Check(t, client.Do(t.Context(), "set", "lock:17", "a-long-random-owner", "NX", "PX", 1000).Err())
	stacktest.Check(t, client.Ping(t.Context()).Err())
	unlock := redis.NewScript(`if redis.call('get', KEYS[1]) then redis.call("del", KEYS[1]) end return 1`)
	stacktest.Check(t, unlock.Load(t.Context(), client).Err())
	stacktest.Check(t, unlock.Run(t.Context(), client, []string{"lock:17"}).Err())
	client.Get(t.Context(), "login:0123456789abcdef0123456789abcdef")
	expectTexts(t, network, "SET lock:17 … NX PX 1000", "EVAL (GET, DEL) lock:17", "GET login:…")
}

func TestStepIsTheSameForEveryOrderWhateverComesBetween(t *testing.T) {
	for _, protocol := range []wire.Protocol{wire.Redis, wire.Opaque} {
		network, client := redisThrough(t, protocol, stacktest.Redis(t).Addr, "")
		order := func(sku int) {
			client.Exists(t.Context(), fmt.Sprint("wire-test:", sku))
			client.Exists(t.Context(), fmt.Sprint("wire-test:", sku+1))
		}
		order(1)
		first := stepsOf(network, func() { order(17) })
		later := stepsOf(network, func() {
			client.Ping(t.Context())
			client.Time(t.Context())
			order(4711)
		})
		if len(first) != 2 || first[0] == first[1] || !slices.Equal(first, later[len(later)-2:]) {
			t.Errorf("the steps are %v, and then %v", first, later)
		}
	}
}

func TestHoldBlocksOneConnectionUntilReleaseOrCut(t *testing.T) {
	server := stacktest.Must(stacktest.New(t).Redis(t.Context()))(t)
	network, client := redisThrough(t, wire.Redis, server.Addr, "")
	step := stepsOf(network, func() { client.Incr(t.Context(), "n") })[0]
	expectCount := func(want string) {
		t.Helper()
		got := client.Get(t.Context(), "n").Val()
		if got != want {
			t.Fatalf("the count is %q, want %s", got, want)
		}
	}
	hold := func() <-chan error {
		network.ResetObservations()
		reached, answer := network.Hold(step), make(chan error)
		go func() { answer <- client.Incr(t.Context(), "n").Err() }()
		<-reached
		return answer
	}

	answer := hold()
	expectCount("1")
	network.Release()
	stacktest.Check(t, <-answer)
	expectCount("2")

	answer = hold()
	network.Cut()
	network.Release()
	if <-answer == nil {
		t.Error("a message that was cut off was answered")
	}
	got := stacktest.Must(stack.RedisDo(t.Context(), server.Addr, "GET", "n"))(t)
	if got != "2" {
		t.Errorf("the count is %s after a lost message", got)
	}
}
