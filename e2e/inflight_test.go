package e2e_test

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"shop/loadtest/stack/stacktest"
)

// A flood is clients that each send some text, read the headers of the answer, and then do nothing.
type flood struct {
	answers chan *http.Response
	refused atomic.Int64
}

func (i *instance) flood(clients int, text func(n int) string) *flood {
	i.Helper()
	f := &flood{answers: make(chan *http.Response, clients)}
	for n := range clients {
		conn := stacktest.Must(new(net.Dialer).DialContext(i.Context(), "tcp", i.Addr))(i.TB)
		i.Cleanup(func() { _ = conn.Close() })
		_, _ = io.WriteString(conn, text(n)) // the server may have closed the connection already
		go func() {
			res, err := http.ReadResponse(bufio.NewReaderSize(conn, 512), nil) //nolint:bodyclose // conn is closed
			if err != nil {
				res = &http.Response{Body: http.NoBody}
			}
			if res.StatusCode == http.StatusServiceUnavailable {
				f.refused.Add(1)
			}
			f.answers <- res
		}()
	}
	return f
}

func (f *flood) awaitAnswers(tb testing.TB) {
	tb.Helper()
	stacktest.Eventually(tb, "every client has an answer", func() bool { return len(f.answers) == cap(f.answers) })
}

func rawGet(path string) string { return "GET " + path + " HTTP/1.1\r\nHost: localhost\r\n\r\n" }

// halfSent returns the text of a POST with an incomplete body. Its Content-Length is length,
// and sent is the number of bytes that the body really has.
func halfSent(path string, length, sent int) string {
	return fmt.Sprintf("POST %s HTTP/1.1\r\nHost: localhost\r\nContent-Length: %d\r\n\r\n%s",
		path, length, strings.Repeat(" ", sent))
}

// stockLargeCart creates 100 products whose SKUs have the given length, and returns a cart with one of each.
func (i *instance) stockLargeCart(skuLength int) (cart []line) {
	i.Helper()
	rows := []string{"sku,stock"}
	for n := range 100 {
		sku := fmt.Sprintf("%s%03d", strings.Repeat("p", skuLength-3), 100+n)
		cart = append(cart, line{sku, 1})
		rows = append(rows, sku+",1000000")
	}
	i.importCSV(strings.Join(rows, "\n"))
	return cart
}

func TestHalfSentBodiesUseBoundedMemoryAndBlockNoBuyer(t *testing.T) {
	i := serveOne(t, nil)
	cart := i.stockLargeCart(128)
	const (
		clients = 900
		length  = 64 << 10
		// room is the number of such requests that fit in the 64 MiB for requests in flight.
		// Each is charged 64 KiB for its body, and 32 KiB for being blocked on its client.
		room = (64 << 20) / (96 << 10)
	)
	f := i.flood(clients, func(int) string { return halfSent("/v1/orders", length, 1) })
	stacktest.Eventually(t, "those past the bound are refused", func() bool { return f.refused.Load() >= clients-room })

	i.expect("201", i.order("", "buyer", cart...))
	i.expect("200", i.call("GET", productPath(cart[0].SKU), ""))
	i.awaitReadiness("200")
	refusal := <-f.answers
	contains(t, string(stacktest.Must(io.ReadAll(refusal.Body))(t)), `"code":"busy"`)
	equal(t, "Retry-After", refusal.Header.Get("Retry-After"), "1")
}

func TestUnreadPagesUseBoundedMemoryAndBlockNoBuyer(t *testing.T) {
	i := serveOne(t, nil)
	i.create("a", 1)
	i.storeLargeEvents(200)
	// room is the number of pages of 1 MB that fit in the 64 MiB for requests in flight.
	const clients, room = 80, 64
	// Each client asks for a different limit, so that no two share a page.
	f := i.flood(clients, func(n int) string { return rawGet(fmt.Sprint("/v1/events?limit=", 100+n)) })
	f.awaitAnswers(t)
	i.expect("201", i.buy("a"))
	i.awaitReadiness("200")

	var pagesKept int
	for range clients {
		res := <-f.answers
		_, err := io.Copy(io.Discard, res.Body)
		if err == nil && res.StatusCode == http.StatusOK {
			pagesKept++
		} else if !slices.Contains([]int{http.StatusOK, http.StatusServiceUnavailable}, res.StatusCode) {
			t.Errorf("a client got %d", res.StatusCode)
		}
	}
	if pagesKept == 0 || pagesKept > room {
		t.Errorf("%d pages of 1 MB were kept for clients that did not read", pagesKept)
	}
}

func TestChunkedBodyIsReadUpToTheLimit(t *testing.T) {
	i := serveOne(t, nil)
	i.create("a", 1)
	for length, want := range map[int]int{64 << 10: 200, 64<<10 + 1: 413} {
		f := i.flood(1, func(int) string {
			return fmt.Sprintf("POST /v1/products/a/restock HTTP/1.1\r\nHost: localhost\r\n"+
				"Transfer-Encoding: chunked\r\n\r\n%x\r\n%*s\r\n0\r\n\r\n", length, length, `{"quantity":1}`)
		})
		f.awaitAnswers(t)
		equal(t, fmt.Sprint("a body of ", length), (<-f.answers).StatusCode, want)
	}
}
