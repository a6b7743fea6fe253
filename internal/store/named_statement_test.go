package store

import (
	"fmt"
	"testing"

	"github.com/jackc/pgx/v5"
)

func TestARepeatedParameterIsSentOnce(t *testing.T) {
	statement := newNamedStatement(`SELECT @short::bigint, @short_by, @short`)
	query := statement.queue(&pgx.Batch{}, pgx.NamedArgs{"short_by": 2, "short": 1})

	const want = `SELECT $1::bigint, $2, $1 [1 2]`
	if got := fmt.Sprint(query.SQL, " ", query.Arguments); got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestAMissingArgumentIsNotSentAsNull(t *testing.T) {
	defer func() {
		if recover() == nil {
			t.Error("the statement was queued without @tokens")
		}
	}()
	newNamedStatement(`SELECT @tokens`).queue(&pgx.Batch{}, pgx.NamedArgs{"token": 1})
}
