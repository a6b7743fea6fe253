package report

import (
	"fmt"
	"math"
	"strings"
)

// The plot's size is in SVG user units. The template run.html draws the axes and labels around the plot.
const plotWidth, plotHeight = 300.0, 110.0

// A chart is a run's timeline in plot coordinates.
type chart struct {
	// Points has the points of the polyline of units sold.
	Points string
	// DurationLabel and MaxUnitsLabel label the ends of the time axis and of the axis of units.
	DurationLabel, MaxUnitsLabel string
	// StockY is the y coordinate of the line that marks the stock. It is negative if the stock is off the chart.
	StockY float64
	// FaultX and FaultWidth place the band that shades the time of the fault.
	FaultX, FaultWidth float64
	// LabelX is the position of the fault's label. It is capped so that the label does not overlap DurationLabel.
	LabelX float64
}

// Chart returns the chart of the units sold over time. It returns nil if the run has no timeline.
func (r *run) Chart() *chart {
	if len(r.Timeline) == 0 {
		return nil
	}
	var seconds float64
	var top int64 = 1
	for _, p := range r.Timeline {
		seconds = max(seconds, p.Seconds, 0.001)
		top = max(top, p.Sold)
	}
	// The chart includes the stock, unless the stock is so large that it would flatten the line of sales.
	if r.Stocked <= 10*top {
		top = max(top, r.Stocked)
	}
	round := func(v float64) float64 { return math.Round(v*10) / 10 }
	x := func(t float64) float64 { return round(plotWidth * t / seconds) }
	y := func(units int64) float64 { return round(plotHeight * (1 - float64(units)/float64(top))) }

	var line strings.Builder
	for _, p := range r.Timeline {
		fmt.Fprintf(&line, "%g,%g ", x(p.Seconds), y(p.Sold))
	}
	c := &chart{
		Points:        line.String(),
		DurationLabel: formatSeconds(seconds),
		MaxUnitsLabel: plural(top, "unit"),
		StockY:        y(r.Stocked),
	}
	if f := r.Fault; f != nil {
		c.FaultX, c.FaultWidth = x(f.Start), max(2, x(f.End-f.Start))
		c.LabelX = min(c.FaultX, 0.65*plotWidth)
	}
	return c
}
