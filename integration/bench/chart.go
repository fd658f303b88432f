package main

import (
	"bytes"
	"fmt"
	"html"
	"math"
	"slices"
)

// The chart's measures, in pixels.
const (
	chartWidth  = 980
	chartTop    = 76
	rowHeight   = 22
	labelWidth  = 480
	chartMargin = 16
)

// gain returns a ratio as how many times better Firn is, whichever way its figure runs.
func (t target) gain(ratio float64) float64 {
	if t.upper {
		return 1 / ratio
	}
	return ratio
}

// chart draws the charted ratios as SVG: a bar from parity on a logarithmic axis, and a
// mark at the target.
func chart(targets []target, machine string) []byte {
	targets = slices.DeleteFunc(slices.Clone(targets), func(t target) bool { return !t.charted || t.against == nil })
	lowest, highest := -1.0, 1.0 // powers of two
	for _, t := range targets {
		for _, ratio := range []float64{t.measured(), t.value} {
			power := math.Log2(t.gain(ratio))
			lowest, highest = min(lowest, math.Floor(power)), max(highest, math.Ceil(power))
		}
	}
	x := func(gain float64) float64 {
		return labelWidth + chartMargin + (math.Log2(gain)-lowest)/(highest-lowest)*(chartWidth-labelWidth-6*chartMargin)
	}
	bottom := chartTop + len(targets)*rowHeight

	var svg bytes.Buffer
	draw := func(format string, args ...any) { fmt.Fprintf(&svg, format+"\n", args...) }
	write := func(x float64, y int, anchor, text string) {
		draw(`<text x="%.0f" y="%d" text-anchor="%s">%s</text>`, x, y, anchor, html.EscapeString(text))
	}
	draw(`<svg xmlns="http://www.w3.org/2000/svg" width="%d" height="%d" font-family="sans-serif" font-size="12" fill="#1f2328">`, chartWidth, bottom+chartMargin)
	draw(`<rect width="100%%" height="100%%" fill="#fff"/>`)
	draw(`<text x="%d" y="24" font-size="15" font-weight="bold">How many times better Firn is</text>`, chartMargin)
	write(chartMargin, 44, "start", "Medians on "+machine+". The black mark is the target; an orange bar misses it.")
	for power := lowest; power <= highest; power++ {
		at := x(math.Exp2(power))
		draw(`<path d="M%.0f %dV%d" stroke="#d0d7de"/>`, at, chartTop, bottom)
		write(at, chartTop-6, "middle", fmt.Sprintf("%g ×", math.Exp2(power)))
	}
	for i, t := range targets {
		y, gain, colour := chartTop+i*rowHeight, t.gain(t.measured()), "#2f81c7"
		if !t.met() {
			colour = "#e8830c"
		}
		write(labelWidth, y+15, "end", fmt.Sprintf("%s: %s, against %s", t.load, t.name, t.yardstick()))
		draw(`<path d="M%.1f %dH%.1f" stroke="%s" stroke-width="14"/>`, x(1), y+rowHeight/2, x(gain), colour)
		draw(`<path d="M%.1f %dv%d" stroke="#1f2328" stroke-width="2"/>`, x(t.gain(t.value)), y+2, rowHeight-4)
		write(chartWidth-chartMargin, y+15, "end", digits(gain)+" ×")
	}
	draw(`</svg>`)
	return svg.Bytes()
}
