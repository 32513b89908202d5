// Five-field cron expressions, and the instants that they name.

package main

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"
)

// A cronExpression has a bit for each value that a field allows.
type cronExpression struct {
	minutes, hours, days, months, weekdays uint64

	eitherDay bool // both day fields are restricted, so one of them matching is enough
	fixedTime bool // neither the minute nor the hour has a *
}

type cronField struct {
	name     string
	min, max int
	words    string // names for the values, from min up
	bits     *uint64
}

func parseCron(text string) (c cronExpression, err error) {
	shorthands := map[string]string{
		"@hourly": "0 * * * *", "@daily": "0 0 * * *", "@midnight": "0 0 * * *", "@weekly": "0 0 * * 0",
		"@monthly": "0 0 1 * *", "@yearly": "0 0 1 1 *", "@annually": "0 0 1 1 *",
	}
	text = strings.ToLower(strings.TrimSpace(text))
	parts := strings.Fields(cmp.Or(shorthands[text], text))
	if len(parts) != 5 {
		return c, fmt.Errorf(`it needs five fields (minute, hour, day, month, weekday) as in "30 9 * * mon-fri", and has %d`, len(parts))
	}
	for i, field := range []cronField{
		{"minute", 0, 59, "", &c.minutes},
		{"hour", 0, 23, "", &c.hours},
		{"day", 1, 31, "", &c.days},
		{"month", 1, 12, "jan feb mar apr may jun jul aug sep oct nov dec", &c.months},
		{"weekday", 0, 7, "sun mon tue wed thu fri sat", &c.weekdays},
	} {
		for item := range strings.SplitSeq(parts[i], ",") {
			if err := field.allow(item); err != nil {
				return c, fmt.Errorf("%s %q: %w", field.name, item, err)
			}
		}
	}
	c.weekdays |= c.weekdays >> 7 // 7 is Sunday too
	c.eitherDay = !cronEveryDay(parts[2]) && !cronEveryDay(parts[4])
	c.fixedTime = !strings.Contains(parts[0]+parts[1], "*")
	if c.onClock(time.Unix(0, 0).UTC()).IsZero() {
		return c, fmt.Errorf("month %s has no day %s", parts[3], parts[2])
	}
	return c, nil
}

func cronEveryDay(field string) bool {
	return slices.ContainsFunc(strings.Split(field, ","), func(item string) bool { return item == "*" || item == "*/1" })
}

// allow adds one item of a list: *, N or N-M, with an optional /STEP.
func (f cronField) allow(item string) (err error) {
	span, stepText, stepped := strings.Cut(item, "/")
	first, last, step := f.min, f.max, 1
	if stepped {
		// A longer step would run once in each cycle, and not "every 90 minutes" as its author meant.
		if step, err = strconv.Atoi(stepText); err != nil || step < 1 || step > f.max+1 {
			return fmt.Errorf("the step is a number from 1 to %d", f.max+1)
		}
	}
	if span != "*" {
		if first, last, err = f.span(span, stepped); err != nil {
			return err
		}
	}
	for value := first; value <= last; value += step {
		*f.bits |= 1 << value
	}
	return nil
}

func (f cronField) span(text string, stepped bool) (first, last int, err error) {
	from, to, isRange := strings.Cut(text, "-")
	first, err = f.value(from)
	switch {
	case err != nil || !isRange && !stepped:
		return first, first, err
	case !isRange && f.name == "weekday":
		return first, max(first, 6), nil // 1/2 does not reach the second Sunday
	case !isRange:
		return first, f.max, nil
	case f.name == "weekday" && to == "sun" && first > 0:
		return first, 7, nil
	}
	if last, err = f.value(to); err == nil && last < first {
		err = fmt.Errorf("a range runs upwards; write %d-%d,%d-%d", first, f.max, f.min, last)
	}
	return first, last, err
}

func (f cronField) value(text string) (int, error) {
	if i := slices.Index(strings.Fields(f.words), text); i >= 0 {
		return f.min + i, nil
	}
	if value, err := strconv.Atoi(text); err == nil && value >= f.min && value <= f.max {
		return value, nil
	} else if f.words != "" {
		return 0, fmt.Errorf("use a number from %d to %d, or one of %s", f.min, f.max, f.words)
	}
	return 0, fmt.Errorf("use a number from %d to %d", f.min, f.max)
}

// next returns the first run that is later than after, in after's zone.
//
// It goes through the stretches in which the zone's offset stays the same, because time.Date does not say which
// side of a clock change it picks. As in crontab, a fixed time that a change skips runs at the change, and one
// that it repeats runs once. Other expressions follow the clock.
func (c cronExpression) next(after time.Time) time.Time {
	for from := after.Truncate(time.Minute).Add(time.Minute); ; {
		start, end := from.ZoneBounds()
		if !end.After(from) { // there is none, or it is 31 December of a leap year, which ZoneBounds leaves out
			end = from.Add(24 * time.Hour)
		}
		earliest := cronClock(from)
		if c.fixedTime {
			beforeChange := cronClock(start.Add(-time.Minute)).Add(time.Minute)
			if from.Equal(start) || beforeChange.After(earliest) {
				earliest = beforeChange
			}
		}
		if run := from.Add(max(c.onClock(earliest).Sub(cronClock(from)), 0)); run.Before(end) {
			return run
		}
		from = end
	}
}

// cronClock returns what a clock in t's zone shows, as a time in UTC, where no minute is skipped or repeated.
func cronClock(t time.Time) time.Time {
	_, offset := t.Zone()
	return t.UTC().Add(time.Duration(offset) * time.Second)
}

// onClock returns the first matching minute from t on, or zero if there will be none.
func (c cronExpression) onClock(t time.Time) time.Time {
	for limit := t.AddDate(9, 0, 0); t.Before(limit); { // 29 February can be eight years away
		switch {
		case !c.runsOn(t):
			t = t.Truncate(24 * time.Hour).Add(24 * time.Hour)
		case c.hours&(1<<t.Hour()) == 0:
			t = t.Truncate(time.Hour).Add(time.Hour)
		case c.minutes&(1<<t.Minute()) == 0:
			t = t.Add(time.Minute)
		default:
			return t
		}
	}
	return time.Time{}
}

func (c cronExpression) runsOn(t time.Time) bool {
	day, weekday := c.days&(1<<t.Day()) != 0, c.weekdays&(1<<t.Weekday()) != 0
	return c.months&(1<<t.Month()) != 0 && (day && weekday || c.eitherDay && (day || weekday))
}
