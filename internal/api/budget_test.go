package api

import (
	"container/list"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/gin-gonic/gin"
)

// blockedAccount returns an account that is charged for buffer, and is blocked on its client.
func blockedAccount(t *testing.T, b *memoryBudget, queue *list.List, buffer []byte) *memoryAccount {
	t.Helper()
	account := &memoryAccount{budget: b}
	if !account.tryCharge(buffer) {
		t.Fatalf("no room for %d bytes beside %d", len(buffer), b.usedBytes)
	}
	account.beginIO(queue, func() {})
	return account
}

func TestLargeBufferIsRefusedUntilAClientHasStalled(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const third = maxInFlightBytes/3 - blockedRequestBytes
		b := newMemoryBudget()
		first := blockedAccount(t, b, &b.blockedWrites, make([]byte, third))
		time.Sleep(time.Millisecond)
		second := blockedAccount(t, b, &b.blockedReads, make([]byte, third))
		last := blockedAccount(t, b, &b.blockedWrites, make([]byte, third))

		newcomer := &memoryAccount{budget: b}
		page := make([]byte, maxPageBytes)
		acceptedLarge := b.tryMakeRoom(maxPageBytes) || newcomer.tryCharge(page)
		acceptedSmall := newcomer.tryCharge(page[:smallBufferBytes])
		if acceptedLarge || !acceptedSmall {
			t.Error("a full budget must refuse a large buffer, and take a small one")
		}

		time.Sleep(stallTimeout)
		acceptedLarge = newcomer.tryCharge(page)
		if !acceptedLarge || !first.evicted || second.evicted || last.evicted {
			t.Error("only the request that has stalled longest must be evicted")
		}

		for _, account := range []*memoryAccount{first, second, last, newcomer} {
			account.endIO()
			account.releaseBuffer()
		}
		if b.usedBytes != 0 || len(b.bufferRefs) != 0 {
			t.Errorf("%d bytes of %d buffers are still counted", b.usedBytes, len(b.bufferRefs))
		}
	})
}

func TestSharedPageCountsOnce(t *testing.T) {
	b := newMemoryBudget()
	page := make([]byte, maxPageBytes)
	for range 1000 {
		blockedAccount(t, b, &b.blockedWrites, page)
	}
	if want := maxPageBytes + 1000*blockedRequestBytes; b.usedBytes != want {
		t.Errorf("%d bytes are counted, want %d", b.usedBytes, want)
	}
}

func TestAFullBudgetEvictsTheOldestReadAndNoWrite(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := newMemoryBudget()
		writer := blockedAccount(t, b, &b.blockedWrites, nil)
		var readers []*memoryAccount
		for range 15_000 {
			readers = append(readers, blockedAccount(t, b, &b.blockedReads, nil))
		}
		oldest, recent := readers[0], readers[len(readers)-minBlockedReads]
		if b.usedBytes > maxInFlightBytes || writer.evicted || !oldest.evicted || recent.evicted {
			t.Errorf("%d bytes are counted for %d blocked reads and %d blocked writes",
				b.usedBytes, b.blockedReads.Len(), b.blockedWrites.Len())
		}
	})
}

func TestAFullBudgetRefusesALargeGETButRespondsToAPOST(t *testing.T) {
	gin.SetMode(gin.ReleaseMode)
	b := newMemoryBudget()
	filler := &memoryAccount{budget: b}
	filler.forceCharge(make([]byte, maxInFlightBytes))

	router := gin.New()
	router.Any("/", b.middleware, func(c *gin.Context) {
		err := sendResponse(c, response{status: http.StatusOK, body: strings.Repeat("x", 2*smallBufferBytes)})
		if err != nil {
			sendProblem(c, err)
		}
	})
	for method, want := range map[string]int{"GET": http.StatusServiceUnavailable, "POST": http.StatusOK} {
		recorder := httptest.NewRecorder()
		router.ServeHTTP(recorder, httptest.NewRequestWithContext(t.Context(), method, "/", nil))
		if recorder.Code != want || b.usedBytes != maxInFlightBytes {
			t.Errorf("%s: got %d, want %d; %d bytes are counted", method, recorder.Code, want, b.usedBytes)
		}
	}
}
