// Schedules: tasks that `satchel serve` runs at the times that the config's "schedules" names.
//
// Needs: serve, agents

package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"
)

func init() {
	register(Addon{
		Name:      "cron",
		Order:     50, // after the channels that it delivers to
		Config:    map[string]any{"schedules": []cronSchedule{}},
		Configure: func(c *Config) error { _, err := cronSchedules(c); return err },
		Setup:     func(a *Agent) error { onServe(a, cronServe); return nil },
		Doctor:    cronDoctor,
		Commands:  []Command{{Name: "schedules", Args: "[run NAME]", Help: "show the next run times, or try a schedule now", Run: cronCommand}},
	})
}

type cronSchedule struct {
	Name           string   `json:"name"`
	Cron           string   `json:"cron"`
	Task           string   `json:"task"`
	Timezone       string   `json:"timezone"`
	Agent          string   `json:"agent"`
	MaxRounds      int      `json:"max_rounds" min:"1"`
	To             string   `json:"to"`
	TimeoutSeconds float64  `json:"timeout_seconds" min:"0.001"`
	CatchUpSeconds *float64 `json:"catch_up_seconds" min:"0"`

	expression cronExpression
	zone       *time.Location
	webhook    *url.URL // if To is one
}

func cronSchedules(c *Config) (schedules []*cronSchedule, err error) {
	c.Section("schedules", &schedules)
	for i, s := range schedules {
		s.Name = cmp.Or(s.Name, strconv.Itoa(i+1))
		if err = s.check(c.Secrets); slices.ContainsFunc(schedules[:i], func(o *cronSchedule) bool { return strings.EqualFold(o.Name, s.Name) }) {
			err = fmt.Errorf("name: another schedule is called %q", s.Name)
		}
		if err != nil {
			return nil, fmt.Errorf("%s: schedules[%d].%w", c.File, i, err)
		}
	}
	return schedules, nil
}

var cronName = pattern(`^[\w-]{1,64}$`)

func (s *cronSchedule) check(secrets *Secrets) (err error) {
	if !cronName().MatchString(s.Name) {
		return errors.New("name: use up to 64 letters, digits, dashes and underscores")
	}
	if strings.TrimSpace(s.Task) == "" {
		return errors.New("task: say what the agent is to do")
	}
	if s.expression, err = parseCron(s.Cron); err != nil {
		return fmt.Errorf("cron %q: %w", s.Cron, err)
	}
	if s.zone, err = time.LoadLocation(cmp.Or(s.Timezone, "Local")); err != nil {
		return fmt.Errorf("timezone: %w; use a name such as Europe/Berlin. Without the system's tzdata, set ZONEINFO to Go's lib/time/zoneinfo.zip", err)
	}
	if strings.Contains(s.To, "://") {
		if s.webhook, err = url.Parse(s.To); err != nil || s.webhook.Host == "" || s.webhook.Scheme != "http" && s.webhook.Scheme != "https" {
			return errors.New("to: a webhook is an http:// or https:// URL")
		}
		secrets.Add(s.To) // a webhook's address is its password
	}
	return nil
}

func (s *cronSchedule) next(after time.Time) time.Time { return s.expression.next(after.In(s.zone)) }

func cronTime(t time.Time) string { return t.Format("Mon 2006-01-02 15:04 MST") }

// destination is To, fit to be shown.
func (s *cronSchedule) destination() string {
	if s.webhook != nil {
		return s.webhook.Scheme + "://" + s.webhook.Host
	}
	return s.To
}

func (s *cronSchedule) prepare(session *Session) error {
	if s.Agent != "" {
		if err := applyAgentFile(session, s.Agent); err != nil {
			return err
		}
	}
	session.MaxRounds = cmp.Or(s.MaxRounds, session.MaxRounds)
	return nil
}

// usable finds now what would otherwise fail at three in the morning.
func (s *cronSchedule) usable(a *Agent) error {
	if s.To != "" && s.webhook == nil {
		if _, err := a.RouteTo(s.To); err != nil {
			return fmt.Errorf("to: %w; switch it on, or name another", err)
		}
	}
	return s.checkAgent(a)
}

// checkAgent opens a session, since an agent file may name tools that only a session has.
func (s *cronSchedule) checkAgent(a *Agent) error {
	if s.Agent == "" {
		return nil
	}
	session, err := a.Open(context.Background(), SessionOptions{ID: "check+" + s.Name, Store: new(MemorySessions), Unattended: true, Prepare: s.prepare})
	if err != nil {
		return err
	}
	return session.Close()
}

func cronServe(d *Daemon) error {
	schedules, err := cronSchedules(d.Config)
	for _, s := range schedules {
		if err := s.usable(d.Agent); err != nil {
			return UsageError{fmt.Errorf("%s: schedule %s: %w", d.Config.File, s.Name, err)}
		}
		job := &cronJob{cronSchedule: s, daemon: d}
		d.Say("Schedule %s: next at %s", s.Name, cronTime(s.next(time.Now())))
		d.Go(func(context.Context) error { job.keep(d.Stopping); return nil })
	}
	return err
}

func cronCommand(ctx context.Context, in *Invocation) error {
	a, err := in.NewAgent()
	if err != nil {
		return err
	}
	defer a.Close()
	d := unstartedDaemon(a, plainWriter{in.Stdout})
	schedules, _ := cronSchedules(a.Config) // they were checked on loading
	if len(in.Args) == 0 {
		cronList(d, schedules)
		return nil
	}
	var names []string
	for _, s := range schedules {
		if names = append(names, s.Name); slices.Equal(in.Args, []string{"run", s.Name}) {
			return (&cronJob{cronSchedule: s, daemon: d, trial: true}).try(ctx)
		}
	}
	return UsageError{fmt.Errorf("to try a schedule: satchel schedules run NAME. The names are: %s", cmp.Or(strings.Join(names, ", "), "none"))}
}

func cronList(d *Daemon, schedules []*cronSchedule) {
	if len(schedules) == 0 {
		d.Say(`No schedules. Add them to "schedules" in the config; see references/cron.md.`)
	}
	for _, s := range schedules {
		d.Say("%s  (%s)  %s", s.Name, s.Cron, oneLine(s.Task, 80))
		for i, at := 0, time.Now(); i < 3; i++ {
			at = s.next(at)
			d.Say("  %s", cronTime(at))
		}
	}
}

func cronDoctor(_ context.Context, a *Agent) (findings []Finding) {
	schedules, _ := cronSchedules(a.Config)
	for _, s := range schedules {
		finding := Finding{Topic: "schedules", Text: a.T("Schedule %s: next at %s", s.Name, cronTime(s.next(time.Now())))}
		if s.webhook != nil {
			finding.Addresses = []string{s.destination()}
		}
		if err := s.checkAgent(a); err != nil {
			finding.Fix = err.Error()
		}
		findings = append(findings, finding)
	}
	return findings
}
