// Checks of the cron, WebSocket and Feishu code against other implementations.
// Package main cannot be imported, so the linked_ files are links to the real sources.

package main

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/robfig/cron/v3"
)

func randomField(r *rand.Rand, low, high int, names string) string {
	if r.IntN(3) == 0 {
		return "*"
	}
	value := func(n int) string {
		if names != "" && r.IntN(2) == 0 {
			return strings.Fields(names)[n-low]
		}
		return fmt.Sprint(n)
	}
	var items []string
	for range 1 + r.IntN(3) {
		first := low + r.IntN(high-low+1)
		last, step := first+r.IntN(high-first+1), fmt.Sprint("/", 1+r.IntN(high/2))
		span := value(first) + "-" + value(last)
		items = append(items, []string{value(first), value(first), span, span + step, value(first) + step, "*" + step}[r.IntN(6)])
	}
	return strings.Join(items, ",")
}

func TestCronAgreesWithRobfig(t *testing.T) {
	r, compared := rand.New(rand.NewPCG(1, 2)), 0
	for _, name := range []string{"UTC", "Asia/Shanghai", "Asia/Kathmandu", "Europe/Berlin", "America/New_York"} {
		zone, err := time.LoadLocation(name)
		if err != nil {
			t.Fatal(err)
		}
		for range 10_000 {
			text := strings.Join([]string{
				randomField(r, 0, 59, ""), randomField(r, 0, 23, ""), randomField(r, 1, 31, ""),
				randomField(r, 1, 12, "jan feb mar apr may jun jul aug sep oct nov dec"), randomField(r, 0, 6, "SUN MON TUE WED THU FRI SAT"),
			}, " ")
			theirs, err := cron.ParseStandard(text)
			if err != nil {
				t.Fatalf("%s: %v", text, err)
			}
			at := time.Unix(1.7e9+r.Int64N(1e9), 0).In(zone)
			ours, err := parseCron(text)
			if err != nil && !theirs.Next(at).IsZero() {
				t.Fatalf("%s: %v", text, err)
			}
			for i := 0; i < 5 && err == nil; i++ {
				got, want := ours.next(at), theirs.Next(at)
				// robfig/cron drops a fixed time that a clock change skips, and runs twice one that it repeats.
				if ours.fixedTime && (justAfterAChange(got) || justAfterAChange(want)) {
					break
				} else if !got.Equal(want) {
					t.Fatalf("%s after %v: got %v, want %v", text, at, got, want)
				}
				at, compared = got, compared+1
			}
		}
	}
	t.Logf("%d run times agree", compared)
}

func justAfterAChange(t time.Time) bool {
	_, now := t.Zone()
	_, before := t.Add(-time.Hour).Zone()
	return now != before
}
