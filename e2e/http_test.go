package e2e_test

import (
	"bufio"
	"fmt"
	"net"
	"strings"
	"testing"

	"shop/loadtest/stack/stacktest"
)

func TestHTTPIsAsItsStandardSays(t *testing.T) {
	i := serveOne(t, nil)
	i.create("a", 5)
	stalled := stacktest.Must(new(net.Dialer).DialContext(t.Context(), "tcp", i.Addr))(t)
	defer stalled.Close()
	fmt.Fprint(stalled, "POST /v1/orders HTTP/1.1\r\nHost: localhost\r\nContent-Length: 50\r\n\r\n{")

	for path, want := range map[string]int{
		"/v1/products/a": 200, "/v1/products/b": 404, "/v1/orders": 200, "/metrics": 200, "/openapi.yaml": 200,
	} {
		_, a := i.send(t.Context(), "HEAD", path, "")
		equal(t, "HEAD "+path, a.status, want)
	}
	decrement := func(header, value string) answer {
		return i.call("POST", "/v1/products/a/decrement", `{"quantity":1}`, header, value)
	}
	i.expect("unsupported_encoding", decrement("Content-Encoding", "gzip"))
	i.expect("precondition_failed", decrement("If-Match", `"v1"`))
	i.expect("precondition_failed", decrement("If-None-Match", "*"))
	i.expect("invalid_request", decrement("X-Idempotency-Key", "k"))
	i.expect("invalid_request", decrement("IdempotencyKey", "k"))
	i.expect("precondition_failed", decrement("If-Unmodified-Since", "Sat, 01 Jan 2000 00:00:00 GMT"))
	equal(t, "available", i.expect("200", decrement("If-Match", "*")).Available, 4)
	for size, want := range map[int]int{16_000: 200, 16_400: 431, 19_000: 431} {
		_, a := i.send(t.Context(), "GET", "/v1/products/a", "", "Cookie", strings.Repeat("c", size))
		equal(t, fmt.Sprint("a header of ", size), a.status, want)
	}

	statusLine := stacktest.Must(bufio.NewReader(stalled).ReadString('\r'))(t)
	equal(t, "a stalled body", statusLine, "HTTP/1.1 408 Request Timeout\r")
}
