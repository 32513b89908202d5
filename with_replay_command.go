// satchel test: load the project, then replay each recording in a scratch copy of the workspace.

package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"time"
)

func replayTestCommand(ctx context.Context, in *Invocation) error {
	if in.Flags.Has("record") || in.Flags.Has("replay") {
		return UsageError{errors.New("test takes recordings as arguments, not --record or --replay")}
	}
	paths, err := replayFind(in.Args)
	if err != nil {
		return UsageError{err}
	}
	project, faults, err := replayLoadProject(in.Flags)
	if err != nil {
		return err
	}
	out, passed, failed := plainWriter{in.Stdout}, 0, 0
	show := func(name string, faults []string) {
		if faults == nil {
			passed++
			fmt.Fprintln(out, "ok  ", name)
		} else {
			failed++
			fmt.Fprintln(out, "FAIL", strings.ReplaceAll(name+"\n"+project.Secrets.Redact(strings.Join(faults, "\n")), "\n", "\n     "))
		}
	}
	show(project.T("the project loads"), faults)
	for _, path := range paths {
		if faults := replayTest(ctx, in.Flags, project.Workspace.Original, path); ctx.Err() == nil {
			show(path, faults)
		} else {
			return ctx.Err()
		}
	}
	if paths == nil {
		fmt.Fprintln(out, project.T("There are no recordings. Make one with: satchel --record recordings/NAME.json"))
	}
	if fmt.Fprintln(out, project.T("%d passed, %d failed", passed, failed)); failed > 0 {
		return errors.New(project.T("the test failed"))
	}
	return nil
}

// replayFind lists the files that are named, and the .json files directly in the folders that are.
func replayFind(args []string) (paths []string, err error) {
	if _, err := os.Stat("recordings"); err == nil && len(args) == 0 {
		args = []string{"recordings"}
	}
	for _, arg := range args {
		entries, err := os.ReadDir(arg)
		if errors.Is(err, fs.ErrNotExist) && arg != replayDemoName {
			return nil, err
		} else if err != nil {
			paths = append(paths, arg)
		}
		for _, entry := range entries {
			if !entry.IsDir() && strings.EqualFold(filepath.Ext(entry.Name()), ".json") && !strings.HasPrefix(entry.Name(), ".") {
				paths = append(paths, filepath.Join(arg, entry.Name()))
			}
		}
	}
	return paths, nil
}

func replayConfig(flags Flags, recording string) (*Config, error) {
	flags = maps.Clone(flags)
	flags["replay"] = []string{recording}
	return LoadConfig(".", flags)
}

// replayLoadProject returns the agent, closed, and its warnings. With the demo as its recording it needs no model.
func replayLoadProject(flags Flags) (a *Agent, warnings []string, err error) {
	config, err := replayConfig(flags, replayDemoName)
	if err != nil {
		return nil, nil, err
	}
	defer os.RemoveAll(config.StandIn)
	var mu sync.Mutex
	var seen []string
	config.Warn = func(text string) {
		mu.Lock()
		defer mu.Unlock()
		seen = append(seen, text)
	}
	if a, err = NewAgent(config); err != nil {
		return nil, nil, err
	}
	err = a.Close()
	mu.Lock()
	defer mu.Unlock()
	return a, seen, err
}

// replayTest returns what is wrong with one recording.
func replayTest(ctx context.Context, flags Flags, original *Workspace, path string) []string {
	config, err := replayConfig(flags, path)
	if err == nil && config.StandIn == "" {
		err = replayFurnish(config, original, strings.TrimSuffix(path, filepath.Ext(path)))
	}
	if config != nil {
		defer os.RemoveAll(config.StandIn)
	}
	if err != nil {
		return []string{err.Error()}
	}
	config.Warn = func(string) {} // loading the project has shown them
	a, err := NewAgent(config)
	if err != nil {
		return []string{err.Error()}
	}
	player := stateOf[replayPlayer](&a.State)
	err = cmp.Or(player.playAll(ctx), a.Close())
	if err != nil {
		return append(player.differences, err.Error())
	}
	return player.differences
}

// playAll takes the user's part too.
func (p *replayPlayer) playAll(ctx context.Context) error {
	a := p.agent
	s, err := a.Open(ctx, SessionOptions{Route: Route{Channel: replayPerson{p}}})
	if err != nil {
		return err
	}
	for _, turn := range p.file.Turns {
		for key, value := range turn.Given {
			if a.Memory != nil {
				err = cmp.Or(err, a.Memory.Set(key, p.scribe.places.Replace(value)))
			}
		}
	}
	for i := 0; i < len(a.Script) && err == nil; i++ {
		_, err = s.Ask(ctx, a.Script[i])
	}
	if err != nil {
		return err
	}
	return p.awaitRest(ctx)
}

// awaitRest gives turns that run in the background, such as a subagent's, as long as one script may take.
func (p *replayPlayer) awaitRest(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, seconds(p.agent.Runner.TimeoutSeconds))
	defer cancel()
	for {
		p.mu.Lock()
		left := len(p.waiting) + len(p.playing)
		p.mu.Unlock()
		if left == 0 {
			return nil
		} else if !sleep(ctx, 10*time.Millisecond) {
			return errors.New(p.agent.T("%d recorded turns did not happen", left))
		}
	}
}

// A replayPerson answers approvals and questions as the recording's user did.
type replayPerson struct{ *replayPlayer }

func (replayPerson) Serve(context.Context) error { return nil }
func (replayPerson) Show(string, Event)          {}

func (p replayPerson) Ask(_ context.Context, _ string, q Question) (Answer, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	play := p.playing[q.Session]
	if play == nil || play.answered == len(play.Answers) {
		return Answer{}, ErrNobody
	}
	answer := play.Answers[play.answered]
	if play.answered++; answer == (replayAnswer{}) {
		return Answer{}, ErrNobody
	}
	return Answer{Option: answer.Option, Text: answer.Text}, nil
}
