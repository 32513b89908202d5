package main

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"
)

func cronAt(t *testing.T, text string) time.Time {
	at, err := time.Parse("2006-01-02 15:04Z07:00", text)
	must(t, err)
	return at
}

func TestCronNextTimes(t *testing.T) {
	t.Parallel()
	for _, c := range []struct{ cron, zone, after, want string }{
		{"30 9 * * Mon-FRI", "UTC", "2027-01-01 09:30Z", "01-04 09:30+0000 01-05 09:30+0000"},
		{"0 0 * * 7", "UTC", "2027-01-01 00:00Z", "01-03 00:00+0000 01-10 00:00+0000"},
		{"0 0 * * sat-sun", "UTC", "2027-01-01 00:00Z", "01-02 00:00+0000 01-03 00:00+0000"},
		{"0 0 * * 1/3", "UTC", "2027-01-07 00:00Z", "01-11 00:00+0000 01-14 00:00+0000"},
		{"0 0 5 * sun", "UTC", "2027-01-01 00:00Z", "01-03 00:00+0000 01-05 00:00+0000"},
		{"50/5 1 * * *", "Asia/Kathmandu", "2027-01-01 00:00Z", "01-02 01:50+0545 01-02 01:55+0545"},
		{"0 0 29 feb *", "Europe/Berlin", "2096-03-01 00:00Z", "02-29 00:00+0100 02-29 00:00+0100"},
		{"0 12 * * *", "Europe/Berlin", "2040-12-30 12:00Z", "12-31 12:00+0100 01-01 12:00+0100"},
		{"15,30 2 * * *", "America/New_York", "2027-03-14 00:00Z", "03-14 03:00-0400 03-15 02:15-0400"},
		{"30 2 * * *", "Europe/Berlin", "2027-03-28 00:59Z", "03-28 03:00+0200 03-29 02:30+0200"},
		{"30 1 * * *", "America/New_York", "2027-11-07 00:00Z", "11-07 01:30-0400 11-08 01:30-0500"},
		{"30 2 * * *", "Europe/Berlin", "2027-10-31 01:10Z", "11-01 02:30+0100 11-02 02:30+0100"},
		{"30 * * * *", "Europe/Berlin", "2027-10-31 00:00Z", "10-31 02:30+0200 10-31 02:30+0100"},
		{"30 * * * *", "Europe/Berlin", "2027-03-28 00:00Z", "03-28 01:30+0100 03-28 03:30+0200"},
		{"@daily", "America/Sao_Paulo", "2018-11-03 12:00Z", "11-04 01:00-0200 11-05 00:00-0200"},
	} {
		s := cronSchedule{Name: "n", Task: "t", Cron: c.cron, Timezone: c.zone}
		must(t, s.check(nil))
		first := s.next(cronAt(t, c.after))
		wantEqual(t, c.cron+" "+first.Format("01-02 15:04-0700 ")+s.next(first).Format("01-02 15:04-0700"), c.cron+" "+c.want)
	}
}

func TestCronBadConfig(t *testing.T) {
	t.Parallel()
	for fields, want := range map[string]string{
		`"cron": "* * * * * *"`: "five fields", `"cron": "60 * * * *"`: `minute "60"`, `"cron": "*/90 * * * *"`: "the step",
		`"cron": "*/0 * * * *"`: "the step", `"cron": "0 22-2 * * *"`: "22-23,0-2", `"cron": "0 0 30 2 *"`: "no day 30",
		`"cron": "0 0 * * monday"`: "sun mon", `"cron": "1, * * * *"`: `minute ""`, `"timezone": "Berlin"`: "Europe/Berlin",
		`"name": "../x"`: "name: use", `"name": "FIRST"`: "another schedule", `"task": " "`: "task:", `"to": "ftp://host"`: "webhook",
	} {
		const good = `"cron": "@daily", "task": "t", `
		_, err := newProject(t).Write("config.json", `{"schedules": [{`+good+`"name": "first"}, {`+good+fields+`}]}`).TryAgent()
		wantHas(t, err, "config.json: schedules[1].", want)
	}
	for _, key := range []string{"to", "agent"} {
		p := newProject(t).Write("config.json", `{"schedules": [{"cron": "@daily", "task": "t", "`+key+`": "pigeon"}]}`)
		_, err := NewDaemon(serveAgent(p), io.Discard)
		if wantHas(t, err, "schedule 1", "pigeon"); key == "agent" {
			wantHas(t, cronDoctor(t.Context(), p.Agent())[0].Fix, "pigeon")
		}
	}
}

// cronTestJob is an hourly schedule that delivers to a fake channel. Tick looks at it at a time of 2027-01-01.
func cronTestJob(t *testing.T, p *project, more string) (job *cronJob, channel *fakeChannel, tick func(string)) {
	a := p.Write("config.json", `{"schedules": [{"name": "n", "cron": "@hourly", "timezone": "UTC", "task": "do it", "to": "fake"`+more+`}],
		"channels": {"default": "fake:room"}}`).Agent()
	channel = new(fakeChannel)
	a.Channels["fake"] = channel
	schedules, _ := cronSchedules(a.Config)
	job = &cronJob{cronSchedule: schedules[0], daemon: unstartedDaemon(a, io.Discard)}
	return job, channel, func(clock string) {
		must(t, job.locked(func() error { return job.tick(t.Context(), cronAt(t, "2027-01-01 "+clock+"Z")) }))
	}
}

func TestCronRunsEachTimeOnce(t *testing.T) {
	t.Parallel()
	p := newProject(t, "one", "two")
	job, channel, tick := cronTestJob(t, p, `, "catch_up_seconds": 600`)
	for _, step := range []struct {
		clock string
		runs  int
	}{{"00:01", 0}, {"00:59", 0}, {"01:00", 1}, {"01:00", 1}, {"00:58", 1}, {"01:01", 1}, {"05:09", 2}, {"08:11", 2}, {"08:12", 2}} {
		tick(step.clock)
		wantEqual(t, fmt.Sprint(step.clock, len(p.Model.Requests())), fmt.Sprint(step.clock, step.runs))
	}
	wantEqual(t, len(p.Model.Last().Messages), 2) // a fresh session
	wantHas(t, channel.Seen(EventNotification), `Schedule n completed.\n\ntwo`, `+n"`, "was missed", "2027-01-01 06:00")
	wantEqual(t, strings.Count(channel.Seen(""), "\n"), 3)

	must(t, job.save(cronAt(t, "2027-01-01 09:00Z"), "crashed+n"))
	tick("09:01")
	tick("09:02")
	wantEqual(t, strings.Count(channel.Seen(""), "stopped during the run"), 1)
	p.Write(".satchel/schedules/n.json", "{")
	tick("10:00")
	wantHas(t, p.Warnings(), "set aside")
}

func TestCronReportsWhatHappened(t *testing.T) {
	t.Parallel()
	held, _ := serveHeld("never")
	for more, c := range map[string]struct {
		script []any
		want   string
	}{
		``:                          {[]any{fakeRaw{Status: 400, Body: "broken"}}, `n failed.*broken.*"status":"failed"`},
		`, "max_rounds": 1`:         {[]any{"[MEMORY LIST]", "halfway"}, `did not finish.*limit of 1 rounds.*halfway.*"status":"unfinished"`},
		`, "timeout_seconds": 0.01`: {[]any{held}, `did not finish.*timeout_seconds.*"status":"unfinished"`},
	} {
		job, channel, _ := cronTestJob(t, newProject(t, c.script...), more)
		wantHas(t, job.try(t.Context()), "schedule n")
		if seen := channel.Seen(""); !pattern(`^.*` + c.want + `.*\n$`)().MatchString(seen) {
			t.Errorf("%s does not match %s", seen, c.want)
		}
	}
}

func TestCronRunsDoNotOverlap(t *testing.T) {
	t.Parallel()
	p := newProject(t)
	job, _, tick := cronTestJob(t, p, "")
	p.Model.Add(func(fakeRequest) any {
		wantHas(t, job.try(t.Context()), "is running now")
		return "done"
	})
	tick("00:30")
	justBefore := cronAt(t, "2027-01-01 02:00Z").Add(-time.Microsecond)
	must(t, job.locked(func() error { return job.tick(t.Context(), justBefore) }))
	tick("02:01")
	wantHas(t, p.Warnings(), "02:00 UTC was skipped")
}

func TestCronInTheDaemon(t *testing.T) {
	t.Parallel()
	held, _ := serveHeld("never")
	p := newProject(t, "[MEMORY SET a=b]", held).Write("agents/clerk.md", "---\ndescription: Counts.\nhooks:\n  - on: session_start\n    command: [python3, -c, pass]\n---\nYou are the clerk.")
	p.Write("config.json", `{"schedules": [{"cron": "* * * * *", "task": "do it", "agent": "clerk"}],
		"approve": ["memory_set"], "channels": {"default": "fake"}, "serve": {"drain_seconds": 0}}`)
	p.Write(".satchel/schedules/1.json", `{"cron": "* * * * * ", "until": "2020-01-01T00:00:00Z"}`)
	a, channel := serveAgent(p), &fakeChannel{Reply: func(context.Context, Question) Answer { return Answer{Option: OptionApprove} }}
	a.Channels["fake"] = channel
	_, stop := serveInTest(t, a)
	eventually(t, "the run is under way", func() bool { return len(p.Model.Requests()) == 2 })
	must(t, stop())
	wantHas(t, p.Model.Last().system(), "You are the clerk.")
	wantHas(t, p.Read("workspace/_memory.json"), `"b"`)
	wantHas(t, channel.Seen(EventNotification), "did not finish", "stopped during the run")
	wantLacks(t, p.Read(".satchel/schedules/1.json"), "running")
}

func TestCronCommand(t *testing.T) {
	t.Parallel()
	var status atomic.Int32
	bodies := make(chan string, 9)
	webhook := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		bodies <- string(body)
		w.WriteHeader(int(status.Load()))
	}))
	defer webhook.Close()
	example := strings.Replace(manualExample(t, "cron"), `"task"`, `"to": "`+webhook.URL+`/hook-key", "task"`, 1)
	p := newProject(t, "Sales rose.", "Sales fell.").Write("config.json", example)
	wantEqual(t, strings.Count(p.Run("", "schedules").Stdout, " 09:30 CE"), 3)
	wantEqual(t, p.Run("", "schedules", "run", "other").Code, 2)

	status.Store(204)
	result := p.Run("", "schedules", "run", "digest")
	wantEqual(t, result.Code, 0)
	wantHas(t, result.Stdout, "Schedule digest completed.", "Sales rose.")
	wantHas(t, <-bodies, `"schedule":"digest","status":"completed"`, `"message":"Sales rose."`)

	status.Store(404)
	result = p.Run("", "schedules", "run", "digest")
	wantEqual(t, result.Code, 1)
	wantHas(t, result, "Sales fell.", "not delivered", "404")
	wantLacks(t, result, "hook-key")
}

// A cronDeafChannel delivers nothing.
type cronDeafChannel struct{ fakeChannel }

func (*cronDeafChannel) Deliver(string, Event) error { return io.ErrClosedPipe }

func TestCronFailsIfAChatIsNotReached(t *testing.T) {
	t.Parallel()
	job, _, _ := cronTestJob(t, newProject(t, "done"), "")
	job.daemon.Channels["fake"] = new(cronDeafChannel)
	wantHas(t, job.try(t.Context()), "not delivered to fake", "closed pipe")
}

func TestCronTrialHasTheDefaultChannel(t *testing.T) {
	t.Parallel()
	job, channel, _ := cronTestJob(t, newProject(t, "done"), "")
	must(t, job.try(t.Context()))
	wantEqual(t, job.daemon.Fallback, Route{channel, "room"})
}

// BenchmarkSchedules runs one of many, all of which are checked at start-up.
func BenchmarkSchedules(b *testing.B) {
	benchSizes(b, 100, func(b *testing.B, n int) {
		const schedule = `{"cron": "30 9 * * mon-fri", "timezone": "Europe/Berlin", "task": "Report."}`
		p := newProject(b).Write("config.json", `{"schedules": [`+strings.Repeat(schedule+",", n-1)+schedule+`]}`)
		for p.Model.Always("All is well."); b.Loop(); {
			wantHas(b, p.Run("", "schedules", "run", "7").Stdout, "All is well.")
		}
	})
}
