package telemetry_test

import (
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"shop/internal/telemetry"
)

func TestTenThousandRepeatsMakeTwoLines(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var out strings.Builder
		log := telemetry.NewLogger(&out)
		for range 10_001 {
			log.Warn("a batch failed", "sku", "a\nb")
			time.Sleep(100 * time.Microsecond)
		}
		if text := out.String(); strings.Count(text, "\n") != 2 || !strings.Contains(text, `"suppressed":9999`) {
			t.Fatal(text)
		}
	})
}
