package trace_test

import (
	"fmt"
	"testing"

	"shop/loadtest/internal/trace"
)

func TestFencingCountsIgnoreConflictsAndOtherProducts(t *testing.T) {
	var log trace.Log
	log.Follow("hat")
	fmt.Fprintln(log.Writer("A"), `{"event":"conflict","refused":"write","sku":"hat","token":0}
{"event":"refusal","refused":"claim","sku":"boot","token":1}
{"event":"refusal","refused":"claim","sku":"hat","token":1}
{"event":"claim","sku":"hat","token":2,"reset":true}`)
	got, want := log.Fencing(), (trace.FencingCounts{Refusals: 1, TokenResets: 1})
	if got != want {
		t.Errorf("got %+v, want %+v", got, want)
	}
}
