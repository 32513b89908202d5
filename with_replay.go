// Record and replay. --record keeps a conversation; --replay plays the model's side of it while the
// actions really run; satchel test does that for every recording, in a scratch workspace.

package main

import (
	"net/url"
	"os"
)

func init() {
	register(Addon{
		Name: "replay", Order: 1000, // last, to have the last word on the model and to see what other hooks leave
		Flags: []Flag{
			{"record", "FILE", "keep the conversation in a new file, without keys"},
			{"replay", "FILE", "play a recording in place of a model; try --replay demo"},
		},
		Commands:  []Command{{Name: "test", Args: "[PATH...]", Help: "replay the files in recordings/ and check them; needs no model", Run: replayTestCommand}},
		Backends:  map[string]func(*Agent, *Model) (Backend, error){"replay": replayBackend},
		Configure: replayConfigure,
		Setup:     replaySetup,
	})
}

// replayConfigure takes the real model out, so that a replay needs none of its keys or certificates.
func replayConfigure(c *Config) (err error) {
	if c.Flags.Has("replay") {
		c.LLM = ModelConfig{Backend: "replay", Model: "no model", BaseURL: "http://replay.invalid"}
	}
	if c.Flags.Get("replay") == replayDemoName { // it must not touch the user's files or memory
		c.StandIn, err = os.MkdirTemp("", "satchel-demo-")
	}
	return err
}

func replayBackend(a *Agent, m *Model) (Backend, error) {
	m.URL = &url.URL{Scheme: "replay", Host: a.Config.Flags.Get("replay")}
	return stateOf[replayPlayer](&a.State), nil
}

func replaySetup(a *Agent) error {
	if a.Config.Flags.Has("replay") {
		replayLeaveNoTrace(a)
		if err := stateOf[replayPlayer](&a.State).start(a, a.Config.Flags.Get("replay")); err != nil {
			return UsageError{err}
		}
	}
	if a.Config.Flags.Has("record") {
		if err := replayRecord(a, a.Config.Path(a.Config.Flags.Get("record"))); err != nil {
			return UsageError{err}
		}
	}
	return nil
}

// replayLeaveNoTrace keeps a replay in a scratch workspace out of the sessions, and clears up after it.
func replayLeaveNoTrace(a *Agent) {
	if a.Config.StandIn == "" {
		return
	}
	a.Sessions, a.Config.Workspace = new(MemorySessions), a.Config.StandIn
	a.OnClose(func() {
		if os.RemoveAll(a.Config.StandIn); a.Memory != nil {
			os.RemoveAll(a.Memory.dir)
		}
	})
}
