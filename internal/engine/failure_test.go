package engine

import (
	"context"
	"errors"
	"io"
	"reflect"
	"testing"

	"github.com/google/uuid"

	"shop/internal/batch"
	"shop/internal/store"
)

func TestEachErrorOfABatchHasItsDiagnosis(t *testing.T) {
	orders := []uuid.UUID{{1}}
	usual := diagnosis{servers: serversWorking, timingIsTypical: true}
	outage := diagnosis{servers: serversFailing}
	unknown := errors.Join(store.ErrOutcomeUnknown, io.EOF)
	for name, c := range map[string]struct {
		err       error
		cancelled bool
		want      diagnosis
		logged    bool
	}{
		"a commit":        {want: usual},
		"an empty batch":  {err: errEmptyBatch, want: usual},
		"a refused write": {err: store.ErrRowsChanged, want: usual},
		"a lock timeout": {
			err: store.ErrLockTimeout, want: diagnosis{failure: batch.TimedOut, servers: serversWorking},
		},
		"a locked order": {
			err:  &store.BlockedWriteError{Orders: orders},
			want: diagnosis{lockedOrders: orders, servers: serversWorking}, logged: true,
		},
		"a locked holding": {
			err:    &store.BlockedWriteError{},
			want:   diagnosis{failure: batch.WriteBlocked, servers: serversWorking},
			logged: true,
		},
		"a deadlock":         {err: store.ErrDeadlock, want: diagnosis{servers: serversWorking}, logged: true},
		"a constraint":       {err: store.ErrRejected, want: diagnosis{failure: batch.Rejected}},
		"a lost connection":  {err: io.EOF, want: outage, logged: true},
		"an unknown outcome": {err: unknown, want: outage, logged: true},
		"a cancelled wait":   {err: context.Canceled, cancelled: true},
		"an unknown outcome of a cancelled batch": {err: unknown, cancelled: true, want: outage, logged: true},
	} {
		got := diagnose(c.err, c.cancelled)
		logged := got.warning != ""
		got.warning = ""
		if !reflect.DeepEqual(got, c.want) || logged != c.logged {
			t.Errorf("%s: got %+v, logged: %v", name, got, logged)
		}
	}
}
