package main

import (
	"context"
	"errors"
	"io"
	"sync"
	"testing"
)

// serveAgent builds an agent whose daemon will listen on a free port.
func serveAgent(p *project, flags ...string) *Agent {
	return p.Agent(append(flags, "--addr", "127.0.0.1:0")...)
}

// serveInTest runs a daemon until the test ends. Stop does what SIGTERM does, and returns what Run did.
func serveInTest(t testing.TB, a *Agent) (d *Daemon, stop func() error) {
	t.Helper()
	d, err := NewDaemon(a, io.Discard)
	must(t, err)
	ctx, cancel := context.WithCancel(t.Context())
	done := make(chan error, 1)
	go func() { done <- d.Run(ctx) }()
	stop = sync.OnceValue(func() error { cancel(); return <-done })
	t.Cleanup(func() { stop() })
	return d, stop
}

// serveHeld is a reply that waits until release is called, or its request is cancelled.
func serveHeld(reply string) (item func(fakeRequest) any, release func()) {
	released := make(chan struct{})
	return func(r fakeRequest) any {
		select {
		case <-released:
		case <-r.Gone:
		}
		return reply
	}, sync.OnceFunc(func() { close(released) })
}

func serveWithFake(t *testing.T, p *project, config string) (*Daemon, func() error, *fakeChannel) {
	a, channel := serveAgent(p.Write("config.json", config)), new(fakeChannel)
	onServe(a, func(d *Daemon) error { d.Channels["fake"] = channel; return nil })
	d, stop := serveInTest(t, a)
	return d, stop, channel
}

func TestServeLimitsAndDrain(t *testing.T) {
	t.Parallel()
	p := newProject(t)
	held, release := serveHeld("done")
	p.Model.Always(held)
	d, stop, channel := serveWithFake(t, p, manualExample(t, "serve"))
	var turns []*Turn
	send := func(id string, route Route) error {
		turn, err := d.Pool.Send(SessionOptions{ID: id, Route: route}, Input{Text: "hi"})
		if err == nil {
			turns = append(turns, turn)
		}
		return err
	}
	must(t, errors.Join(send("a", Route{}), send("a", Route{}), send("b", Route{})))
	wantHas(t, send("a", Route{}), "too busy", "serve.max_queue")
	wantHas(t, send("c", Route{}), "too busy", "serve.max_turns")
	wantHas(t, send("b", Route{Channel: channel}), "too busy", "another channel")
	go stop()
	<-d.Stopping.Done()
	wantEqual(t, send("b", Route{}), errServeStopping)
	release()
	must(t, stop())
	for _, turn := range turns {
		<-turn.Done()
		wantEqual(t, turn.Answer, "done")
	}
}

func TestServeCancelsWhatOutlastsTheDrain(t *testing.T) {
	t.Parallel()
	held, _ := serveHeld("never")
	d, stop, _ := serveWithFake(t, newProject(t, held), `{"serve": {"drain_seconds": 0}}`)
	turn, err := d.Pool.Send(SessionOptions{}, Input{Text: "hi"})
	must(t, errors.Join(err, stop()))
	<-turn.Done()
	wantEqual(t, errors.Is(turn.Err, context.Canceled), true)
}

func TestServeEvictsOnlyIdleSessions(t *testing.T) {
	t.Parallel()
	held, release := serveHeld("one")
	p := newProject(t, held, "two")
	d, _, channel := serveWithFake(t, p, `{"serve": {"idle_seconds": 0.01}, "channels": {"default": "fake:room"}}`)
	wantEqual(t, d.Fallback, Route{channel, "room"})
	turn, err := d.Pool.Send(SessionOptions{ID: "busy"}, Input{Text: "first"})
	must(t, errors.Join(err, d.Pool.Use(SessionOptions{ID: "idle"}, func(*Session) error { return nil })))
	eventually(t, "the idle session is closed", func() bool { return d.Pool.Live("idle") == nil })
	release()
	<-turn.Done()
	must(t, turn.Err)
	turn, err = d.Pool.Send(SessionOptions{ID: "busy", Route: Route{Channel: channel}}, Input{Text: "second"})
	must(t, err) // an idle session passes to another channel
	<-turn.Done()
	wantHas(t, p.Model.Last().Raw, "first", "one", "second")
	wantHas(t, channel.Seen(EventTurnCompleted), "two")
}

func TestServeFailures(t *testing.T) {
	t.Parallel()
	broken := errors.New("broken")
	start := func(config string, f func(*Daemon) error) (*Daemon, error) {
		a := serveAgent(newProject(t).Write("config.json", config))
		onServe(a, f)
		return NewDaemon(a, io.Discard)
	}
	failing := func(d *Daemon) error { d.Go(func(context.Context) error { return broken }); return nil }
	_, err := start("{}", func(*Daemon) error { return broken })
	wantEqual(t, err, broken)
	_, err = start(`{"channels": {"default": "pigeon"}}`, failing)
	wantHas(t, err, "channels.default", `no channel "pigeon"`)
	d, err := start("{}", failing)
	must(t, err)
	wantEqual(t, d.Run(t.Context()), broken)
}
