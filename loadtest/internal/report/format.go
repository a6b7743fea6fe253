package report

import (
	"fmt"

	"github.com/dustin/go-humanize"
)

func formatCount[N int | int64](n N) string { return humanize.Comma(int64(n)) }

func plural[N int | int64](n N, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return formatCount(n) + " " + noun + "s"
}

func formatRate(perSecond float64) string {
	if perSecond < 10 {
		return fmt.Sprintf("%.2g", perSecond)
	}
	return formatCount(int64(perSecond + 0.5))
}

func formatMillis(ms float64) string {
	if ms < 10 {
		return fmt.Sprintf("%.1f ms", ms)
	}
	return formatCount(int64(ms+0.5)) + " ms"
}

func formatSeconds(seconds float64) string {
	switch {
	case seconds < 1:
		return formatMillis(1000 * seconds)
	case seconds < 100:
		return fmt.Sprintf("%.1f s", seconds)
	}
	return fmt.Sprintf("%.1f minutes", seconds/60)
}
