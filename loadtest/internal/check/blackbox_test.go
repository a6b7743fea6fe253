package check_test

import (
	"strings"
	"testing"
	"time"

	"shop/loadtest/internal/check"
	"shop/loadtest/internal/traffic"
)

// blackBoxRecord builds a sale with one attempt a second. Each character of answers is a granted attempt (y), a refused
// one (n), one with an unknown outcome (?), or the end of the fault (|). Five units were stocked, and the service may
// take three seconds to sell again.
func blackBoxRecord(answers string, stored *int64) check.BlackBoxRecord {
	c := check.BlackBoxRecord{Stocked: 5, Stored: stored, RecoveryLimit: 3 * time.Second}
	statuses := map[rune]int{'y': 201, 'n': 409, '?': 504}
	for n, answer := range answers {
		at := time.Unix(int64(1000+n), 0)
		if answer == '|' {
			c.FaultEnded = at
		} else {
			c.Attempts = append(c.Attempts, traffic.Attempt{Start: at, End: at, Status: statuses[answer]})
		}
	}
	return c
}

func TestBlackBoxRunFailsOnlyOnCertainEvidence(t *testing.T) {
	stored := func(n int64) *int64 { return &n }
	for _, c := range []struct {
		answers string
		stored  *int64
		// want is the harm, the start of WhyInconclusive, or "passed".
		want string
	}{
		{"yyy|yynn", nil, "passed"},
		{"yyy|yynn", stored(5), "passed"},
		{"yyy|yyynn", nil, "oversold"},
		{"yy?|yyynn", nil, "passed"},
		{"yy?|yyynn", stored(6), "oversold"},
		{"yyy|yynn", stored(4), "orders lost"},
		{"yyy|yyynn", stored(5), "oversold, orders lost"},
		{"yy?|yynnnn", nil, "passed"},
		{"yy?|yynnnn", stored(5), "passed"},
		{"yy?|yynnnn", stored(4), "unsold"},
		{"yyn|yynnnn", nil, "only 4 buyers were told yes"},
		{"yy?|yynn", stored(4), "the buyers gave up"},
		{"?|nnnn", nil, "stopped selling"},
		{"?|????", stored(0), "stopped selling"},
		{"?|????", nil, "nobody was told yes after the fault"},
	} {
		f := check.ExamineBlackBox(blackBoxRecord(c.answers, c.stored))
		got := string(f.Harm) + f.WhyInconclusive
		if got == "" {
			got = f.Verdict.String()
		}
		if f.Harm != "" && got != c.want || !strings.HasPrefix(got, c.want) {
			t.Errorf("%s: got %q, want %q", c.answers, got, c.want)
		}
	}
}

func TestAfterAnIneffectiveFaultAStallIsInconclusiveButAnOversellFails(t *testing.T) {
	for answers, want := range map[string]check.Verdict{"?|nnnn": check.Inconclusive, "yyy|yyy": check.Failed} {
		c := blackBoxRecord(answers, nil)
		c.WhyInconclusive = "the fault did not take effect"
		got := check.ExamineBlackBox(c).Verdict
		if got != want {
			t.Errorf("%s: got %s, want %s", answers, got, want)
		}
	}
}
