// `satchel serve`: the same agent as a daemon. It starts the services that other add-ons bring,
// runs their channels over one pool of sessions, and drains when it is told to stop.

package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"sync"
)

func init() {
	register(Addon{
		Name:   "serve",
		Config: map[string]any{"serve": serveConfig{}, "channels.default": ""},
		Commands: []Command{{
			Name: "serve", Help: "run as a daemon: HTTP, schedules and chat channels", Run: serveCommand,
			Flags: []Flag{{"addr", "HOST:PORT", "where to listen; 127.0.0.1:2000 by default"}},
		}},
	})
}

type serveConfig struct {
	MaxTurns     int     `json:"max_turns" min:"1"`
	MaxQueue     int     `json:"max_queue" min:"0"`
	IdleSeconds  float64 `json:"idle_seconds" min:"0.01"`
	DrainSeconds float64 `json:"drain_seconds" min:"0"`
}

// A Daemon is an agent that is being served.
type Daemon struct {
	*Agent
	Pool *servePool
	// Stopping ends when draining begins. Channels go on after that, to deliver what is still in flight.
	Stopping context.Context

	out   io.Writer
	stop  context.CancelCauseFunc
	tasks []func(context.Context) error
}

type serveStarters []func(*Daemon) error

// onServe, called from an add-on's Setup, has start called only if the agent is served.
// Start may add to Agent.Channels and call Daemon.Go. Its error stops the start-up.
func onServe(a *Agent, start func(*Daemon) error) {
	starters := stateOf[serveStarters](&a.State)
	*starters = append(*starters, start)
}

// Go, called during start-up, has task run like a channel's Serve: from when every service has started,
// until its context ends after the last turn. The daemon waits for it, and stops if it fails.
func (d *Daemon) Go(task func(context.Context) error) { d.tasks = append(d.tasks, task) }

// Say prints a line for the operator on stdout, translated.
func (d *Daemon) Say(format string, args ...any) {
	fmt.Fprintln(d.out, d.Secrets.Redact(d.T(format, args...)))
}

func serveCommand(ctx context.Context, in *Invocation) error {
	a, err := in.NewAgent()
	if err != nil {
		return err
	}
	defer a.Close()
	if err := a.Runner.Usable(); err != nil {
		a.Warn("%v", err)
	}
	d, err := NewDaemon(a, plainWriter{in.Stdout})
	if err != nil {
		return err
	}
	return d.Run(ctx)
}

// NewDaemon starts the add-ons' services. Nothing is served until Run.
func NewDaemon(a *Agent, out io.Writer) (*Daemon, error) {
	d := unstartedDaemon(a, out)
	for _, start := range *stateOf[serveStarters](&a.State) {
		if err := start(d); err != nil {
			return nil, err
		}
	}
	for _, channel := range a.Channels {
		d.Go(channel.Serve)
	}
	if len(d.tasks) == 0 {
		return nil, UsageError{errors.New("there is nothing to serve: no channel or schedule is switched on")}
	}
	return d, d.chooseFallback()
}

// unstartedDaemon has a pool and no services, which is enough to try a part of the daemon from a command.
func unstartedDaemon(a *Agent, out io.Writer) *Daemon {
	config := serveConfig{MaxTurns: 2000, MaxQueue: 32, IdleSeconds: 300, DrainSeconds: 30}
	a.Config.Section("serve", &config)
	d := &Daemon{Agent: a, out: out}
	d.Stopping, d.stop = context.WithCancelCause(context.Background())
	d.Pool = &servePool{serveConfig: config, agent: a, stopping: d.Stopping, slots: map[string]*serveSlot{}}
	return d
}

func (d *Daemon) chooseFallback() (err error) {
	var destination string
	if d.Config.Section("channels.default", &destination); destination == "" {
		return nil
	}
	if d.Fallback, err = d.RouteTo(destination); err != nil {
		return UsageError{fmt.Errorf("%s: channels.default: %w; switch it on, or name another", d.Config.File, err)}
	}
	return nil
}

// Run serves until ctx ends or a channel fails. Then it lets the turns in flight end, and stops the channels.
func (d *Daemon) Run(ctx context.Context) error {
	serving, stopServing := context.WithCancel(context.WithoutCancel(ctx))
	var tasks sync.WaitGroup
	for _, task := range append(d.tasks, d.Pool.evictIdle) {
		tasks.Go(func() {
			if err := task(serving); err != nil {
				d.stop(err) // only the first cause counts
			}
		})
	}
	select {
	case <-ctx.Done():
		d.stop(errServeStopping)
	case <-d.Stopping.Done():
	}
	d.Pool.drain()
	stopServing()
	tasks.Wait()
	if cause := context.Cause(d.Stopping); cause != errServeStopping {
		return cause
	}
	return nil
}
