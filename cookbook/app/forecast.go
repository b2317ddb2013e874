package main

import (
	"context"
	"math"
)

type plan struct {
	Title   string  `json:"title" maxLength:"80" default:"Savings" doc:"What the money is for"`
	Monthly int     `json:"monthly" minimum:"1" maximum:"1000000" doc:"The amount paid in at the end of each month"`
	Rate    float64 `json:"rate" minimum:"0" maximum:"20" default:"4" doc:"The yearly interest in percent, which is paid monthly"`
	Years   int     `json:"years" minimum:"1" maximum:"50" default:"20" doc:"How long to save for"`
}

type forecast struct {
	Plan     plan      `json:"plan"`
	Balances []balance `json:"balances" doc:"The balance at the end of each year"`
}

type balance struct {
	Year     int     `json:"year"`
	PaidIn   float64 `json:"paidIn"`
	Interest float64 `json:"interest"`
}

// project knows nothing of the chart. The host gives the chart its result, and
// a client without the extension reads the same as text.
func project(_ context.Context, p plan) (forecast, error) {
	out := forecast{Plan: p}
	var paidIn, interest float64
	for year := 1; year <= p.Years; year++ {
		for range 12 {
			interest += (paidIn + interest) * p.Rate / 100 / 12
			paidIn += float64(p.Monthly)
		}
		out.Balances = append(out.Balances, balance{year, paidIn, math.Round(interest)})
	}
	return out, nil
}
