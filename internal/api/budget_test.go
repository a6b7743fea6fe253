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

// waitingShare returns a share that holds buffer, and waits for its client.
func waitingShare(t *testing.T, b *budget, queue *list.List, buffer []byte) *share {
	t.Helper()
	s := &share{budget: b}
	if !s.tryHold(buffer) {
		t.Fatalf("no room for %d bytes beside %d", len(buffer), b.used)
	}
	s.beginWait(queue, func() {})
	return s
}

func TestLargeBufferIsRefusedUntilAClientHasStalled(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const third = maxInFlight/3 - waitBytes
		b := newBudget()
		first := waitingShare(t, b, &b.sending, make([]byte, third))
		time.Sleep(time.Millisecond)
		second := waitingShare(t, b, &b.receiving, make([]byte, third))
		last := waitingShare(t, b, &b.sending, make([]byte, third))

		newcomer := &share{budget: b}
		page := make([]byte, pageBytes)
		tookLarge := b.hasRoom(pageBytes) || newcomer.tryHold(page)
		tookSmall := newcomer.tryHold(page[:smallBuffer])
		if tookLarge || !tookSmall {
			t.Error("a full budget must refuse a large buffer, and take a small one")
		}

		time.Sleep(stalledAfter)
		tookLarge = newcomer.tryHold(page)
		if !tookLarge || !first.dropped || second.dropped || last.dropped {
			t.Error("only the request that has stalled longest must make room")
		}

		for _, s := range []*share{first, second, last, newcomer} {
			s.endWait()
			s.release()
		}
		if b.used != 0 || len(b.bufferRefs) != 0 {
			t.Errorf("%d bytes of %d buffers are still counted", b.used, len(b.bufferRefs))
		}
	})
}

func TestSharedPageCountsOnce(t *testing.T) {
	b := newBudget()
	page := make([]byte, pageBytes)
	for range 1000 {
		waitingShare(t, b, &b.sending, page)
	}
	if want := pageBytes + 1000*waitBytes; b.used != want {
		t.Errorf("%d bytes are counted, want %d", b.used, want)
	}
}

func TestSmallBodiesPushOutTheOldestAndNoAnswer(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := newBudget()
		answer := waitingShare(t, b, &b.sending, nil)
		var bodies []*share
		for range 15_000 {
			bodies = append(bodies, waitingShare(t, b, &b.receiving, nil))
		}
		oldest, recent := bodies[0], bodies[len(bodies)-minAwaitedBodies]
		if b.used > maxInFlight || answer.dropped || !oldest.dropped || recent.dropped {
			t.Errorf("%d bytes are counted for %d bodies and %d answers", b.used, b.receiving.Len(), b.sending.Len())
		}
	})
}

func TestFullBudgetRefusesALargeReadButAnswersAChange(t *testing.T) {
	gin.SetMode(gin.ReleaseMode)
	b := newBudget()
	filler := &share{budget: b}
	filler.hold(make([]byte, maxInFlight))

	router := gin.New()
	router.Any("/", b.attachExchange, func(c *gin.Context) {
		err := sendReply(c, reply{status: http.StatusOK, body: strings.Repeat("x", 2*smallBuffer)})
		if err != nil {
			sendProblem(c, err)
		}
	})
	for method, want := range map[string]int{"GET": http.StatusServiceUnavailable, "POST": http.StatusOK} {
		answer := httptest.NewRecorder()
		router.ServeHTTP(answer, httptest.NewRequestWithContext(t.Context(), method, "/", nil))
		if answer.Code != want || b.used != maxInFlight {
			t.Errorf("%s: got %d, want %d; %d bytes are counted", method, answer.Code, want, b.used)
		}
	}
}
