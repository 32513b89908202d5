// Keeping one schedule: deciding when a run is due, running it, and delivering what came of it.

package main

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"sync/atomic"
	"time"
)

// How a run ended.
const cronCompleted, cronUnfinished, cronFailed, cronMissed = "completed", "unfinished", "failed", "missed"

type cronJob struct {
	*cronSchedule
	daemon *Daemon
	trial  bool // a person started it, and is watching
}

// A cronState is what .satchel/schedules/NAME.json remembers.
type cronState struct {
	Cron    string    `json:"cron"`              // with its zone; times that another expression named are not owed
	Until   time.Time `json:"until"`             // every time up to here has been dealt with
	Running string    `json:"running,omitempty"` // the session of a run that has not been reported
}

// A cronReport is the body of a webhook's request.
type cronReport struct {
	Schedule string `json:"schedule"`
	Status   string `json:"status"`
	Session  string `json:"sessionId,omitempty"`
	Message  string `json:"message"`
}

// keep looks at the clock at least once a minute, because timers stand still while a machine sleeps.
func (j *cronJob) keep(ctx context.Context) {
	for ctx.Err() == nil {
		now := time.Now().Round(0)
		if err := j.locked(func() error { return j.tick(ctx, now) }); err != nil && !errors.Is(err, errLocked) {
			j.daemon.Warn("Schedule %s: %v", j.Name, err)
		}
		sleep(ctx, min(time.Until(j.next(now)), time.Minute))
	}
}

// locked keeps runs from overlapping, also those of another process.
func (j *cronJob) locked(f func() error) error {
	if err := os.MkdirAll(filepath.Dir(j.path("")), 0o700); err != nil {
		return diskError(err)
	}
	lock, err := openLocked(j.path(".lock"), false)
	if err != nil {
		return err
	}
	defer lock.Close()
	return f()
}

func (j *cronJob) path(suffix string) string {
	return j.daemon.StatePath("schedules/" + j.Name + suffix)
}

func (j *cronJob) save(until time.Time, running string) error {
	return writeDurably(j.path(".json"), encodeJSON(cronState{j.Cron + " " + j.Timezone, until, running}))
}

// tick makes one run at most, however many times have passed. It is noted first, so that a crash never repeats it.
func (j *cronJob) tick(ctx context.Context, now time.Time) error {
	state, err := readState[cronState](j.daemon.Agent, j.path(".json"))
	if err != nil {
		return err
	}
	if state.Cron != j.Cron+" "+j.Timezone || state.Until.Sub(now) > 3*time.Hour { // it is new, or the clock was wrong
		state.Until = now
	} else if state.Running == "" && j.next(state.Until).After(now) {
		return nil
	}
	if err := j.save(now, ""); err != nil {
		return err
	}
	if state.Running != "" {
		j.deliver(cronUnfinished, state.Running, j.daemon.T("satchel stopped during the run."))
	}
	switch owed := j.next(state.Until); {
	case owed.After(now):
	case j.next(now.Add(-j.grace())).After(now):
		j.deliver(cronMissed, "", j.daemon.T("It was due at %s, when satchel was not running.", cronTime(owed)))
	default:
		return j.runDue(ctx, now)
	}
	return nil
}

// grace is how late a run may start. A minute is always allowed, as that is how often the clock is read.
func (j *cronJob) grace() time.Duration {
	if j.CatchUpSeconds == nil {
		return time.Hour
	}
	return max(seconds(*j.CatchUpSeconds), time.Minute)
}

func (j *cronJob) runDue(ctx context.Context, now time.Time) error {
	id, began := j.newSessionID(), time.Now()
	if err := j.save(now, id); err != nil {
		return err
	}
	j.run(context.WithoutCancel(ctx), id) // the daemon drains it like any other turn
	ended := now.Add(time.Since(began))
	if skipped := j.next(now); !skipped.After(ended) {
		j.daemon.Warn("Schedule %s: the run at %s was skipped, as the one before had not ended.", j.Name, cronTime(skipped))
	}
	return j.save(ended, "")
}

func (j *cronJob) newSessionID() string { return NewSessionID() + "+" + j.Name }

// try runs the schedule in this process, and leaves its times alone.
func (j *cronJob) try(ctx context.Context) error {
	j.daemon.chooseFallback() // if that channel is not here, delivering says so
	err := j.locked(func() error { return cmp.Or(j.run(ctx, j.newSessionID()), ctx.Err()) })
	if errors.Is(err, errLocked) {
		return fmt.Errorf("schedule %s is running now; try again when it has ended", j.Name)
	}
	return err
}

// run returns an error unless the task was completed and its result delivered.
func (j *cronJob) run(ctx context.Context, id string) error {
	limit := seconds(cmp.Or(j.TimeoutSeconds, 3600))
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	// A hook reports, since a daemon keeps its channels open only until the last turn has ended.
	var outcome atomic.Pointer[error]
	report := func(t *Turn) {
		if t.Session.ID == id {
			status, text := j.judge(t, ctx.Err() == context.DeadlineExceeded, limit)
			err := j.deliver(status, id, text)
			outcome.CompareAndSwap(nil, &err)
		}
	}
	turn, err := j.daemon.Pool.Send(SessionOptions{ID: id, Prepare: func(s *Session) error {
		s.AddHooks(Hooks{TurnEnd: report})
		return j.prepare(s)
	}}, Input{Text: j.Task})
	if err != nil {
		return j.deliver(cronFailed, "", err.Error())
	}
	defer context.AfterFunc(ctx, turn.Cancel)()
	if <-turn.Done(); outcome.Load() == nil { // it was cancelled before it began
		report(turn)
	}
	return *outcome.Load()
}

func (j *cronJob) judge(t *Turn, late bool, limit time.Duration) (status, text string) {
	switch d := j.daemon; {
	case t.Err != nil && late:
		return cronUnfinished, d.T("It was stopped after %v (timeout_seconds).", limit)
	case errors.Is(t.Err, context.Canceled):
		return cronUnfinished, d.T("satchel stopped during the run.")
	case t.Err != nil:
		return cronFailed, t.Err.Error()
	case t.Limited:
		return cronUnfinished, joinParagraphs(d.T("It reached the limit of %d rounds. The answer so far:", t.Session.MaxRounds), t.Answer)
	}
	return cronCompleted, t.Answer
}

// deliver returns an error unless it delivered a completed run. What goes nowhere else is printed.
func (j *cronJob) deliver(status, session, text string) error {
	d, to := j.daemon, j.To
	report := cronReport{j.Name, status, session, d.Secrets.Redact(text)}
	headline := map[string]string{
		cronCompleted: d.T("Schedule %s completed.", j.Name), cronUnfinished: d.T("Schedule %s did not finish.", j.Name),
		cronFailed: d.T("Schedule %s failed.", j.Name), cronMissed: d.T("Schedule %s was missed.", j.Name),
	}[status]
	var err error
	if to == "" {
		d.Config.Section("channels.default", &to)
	}
	if j.webhook != nil {
		err = cronPost(j.To, report)
	} else if to != "" {
		err = j.notify(to, joinParagraphs(headline, report.Message), report)
	}
	if d.Say("%s %s", headline, session); to == "" || j.trial || err != nil {
		d.Say("%s", report.Message)
	}
	if err != nil {
		err = fmt.Errorf("it was not delivered to %s: %w", cmp.Or(j.destination(), to), err)
		if !j.trial {
			d.Warn("Schedule %s: %v", j.Name, err)
		}
	} else if status != cronCompleted {
		err = fmt.Errorf("schedule %s: %s", j.Name, status)
	}
	return err
}

func (j *cronJob) notify(to, text string, report cronReport) error {
	route, err := j.daemon.RouteTo(to)
	if err != nil {
		return err
	}
	event := Event{Type: EventNotification, Data: EventData{Message: text, Status: report.Status, Source: "schedule"}}
	event.Meta.At, event.Meta.Session = time.Now().UTC(), report.Session
	return route.Deliver(event)
}

func cronPost(address string, report cronReport) (err error) {
	client := &http.Client{Timeout: 10 * time.Second, CheckRedirect: sameOriginOnly}
	for attempt := range 3 {
		time.Sleep(time.Duration(attempt) * time.Second)
		response, failure := client.Post(address, "application/json", bytes.NewReader(encodeJSON(report)))
		if located := new(url.Error); errors.As(failure, &located) {
			err = located.Err // without the address
			continue
		}
		response.Body.Close()
		if err = fmt.Errorf("HTTP %s", response.Status); response.StatusCode/100 == 2 {
			return nil
		} else if response.StatusCode < 500 && response.StatusCode != http.StatusTooManyRequests {
			break
		}
	}
	return err
}
