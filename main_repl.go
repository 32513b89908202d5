// The REPL: a line is a turn or a slash command.

package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"slices"
	"strings"
	"text/tabwriter"
)

var errQuit, errBlank = errors.New("quit"), errors.New("a blank line")

func chatCommand(ctx context.Context, in *Invocation) error {
	a, err := in.NewAgent()
	if err != nil {
		return err
	}
	defer a.Close()
	a.Slash = append(coreSlashCommands(), a.Slash...)
	return newTerminal(a).Serve(ctx)
}

// Serve reads lines until the input ends. If they were piped and the last turn failed, so does the program.
func (t *terminal) Serve(ctx context.Context) (failed error) {
	confinement := t.describeRunner() // first, so that a Python that does not work stays out of the prompt
	t.lingers = t.interactive
	s, err := t.openSession(ctx)
	if err != nil {
		return err
	}
	t.status(dim, t.agent.T("satchel · %s at %s · session %s", s.Model.Model, s.Model.Address(), s.ID)+"\n"+confinement)
	if t.agent.Script != nil {
		return t.playScript(ctx, s)
	} else if t.interactive {
		t.status(dim, t.agent.T("/help lists the commands. Ctrl-C cancels a turn, Ctrl-D leaves."))
	}
	// Between the two NotifyContexts of a step, a Ctrl-C must not end the program.
	signal.Notify(make(chan os.Signal, 1), os.Interrupt)
	console := &Console{Session: s, Out: plainWriter{os.Stdout}}
	for ctx.Err() == nil {
		err := t.step(ctx, console)
		switch {
		case err == errQuit || err == io.EOF && t.interactive:
			return nil
		case err == io.EOF:
			return cmp.Or(failed, t.lostOutput())
		case err == errBlank:
			continue
		case errors.Is(err, errTooLong) && !errors.Is(err, errShown) && !t.interactive: // the rest of the line would pass for the next
			return err
		case err != nil && !errors.Is(err, errShown) && !errors.Is(err, context.Canceled):
			t.status(red, t.agent.Secrets.Redact(err.Error()))
		}
		if failed = nil; errors.Is(err, errShown) {
			failed = err
		}
	}
	return ctx.Err()
}

func (t *terminal) playScript(ctx context.Context, s *Session) error {
	ctx, stop := signal.NotifyContext(ctx, os.Interrupt)
	defer stop()
	for _, text := range t.agent.Script {
		t.status(cyan, "\n> "+clip(text, 2000, ""))
		if _, err := s.Ask(ctx, text); err != nil {
			return errors.Join(err, errShown)
		}
	}
	return nil
}

func (t *terminal) describeRunner() string {
	runner := t.agent.Runner
	python, tier, err := runner.Check()
	if err != nil {
		return err.Error()
	}
	if runner.Network || runner.Unconfined {
		return t.agent.T("Python %s, %s, network on", python.Version, tier.Summary)
	}
	return t.agent.T("Python %s, %s, no network", python.Version, tier.Summary)
}

// step reads a line and acts on it. Ctrl-C cancels either.
func (t *terminal) step(ctx context.Context, console *Console) error {
	t.session.Store(console.Session)
	reading, stop := signal.NotifyContext(ctx, os.Interrupt)
	spareTurn := context.AfterFunc(reading, func() { t.session.Load().Cancel() }) // one may be running behind the prompt
	line, err := t.readMessage(reading)
	spareTurn()
	if stop(); errors.Is(err, errEncoding) {
		t.status(red, err.Error())
		return errShown
	} else if err != nil {
		return err
	}
	ctx, stop = signal.NotifyContext(ctx, os.Interrupt)
	defer stop()
	switch line = strings.TrimSpace(line); {
	case line == "":
		return errBlank
	case slices.Contains([]string{"quit", "exit", "/quit", "/exit"}, strings.ToLower(line)):
		return errQuit
	case slashCommand().MatchString(headOf(line, 40)):
		return t.slash(ctx, console, line)
	}
	if _, err = console.Session.Ask(ctx, line); err != nil && len(line) <= maxInputBytes {
		return errors.Join(err, errShown)
	}
	return err
}

var slashCommand = pattern(`^/[a-z]+(\s|$)`) // but not a path, such as /etc/hosts

func (t *terminal) slash(ctx context.Context, console *Console, line string) error {
	name := strings.Fields(line)[0][1:]
	var names []string
	for _, command := range t.agent.Slash {
		if names = append(names, command.Name); command.Name == name {
			defer t.stopWaiting()
			return command.Run(ctx, console, strings.TrimSpace(line[1+len(name):]))
		}
	}
	return errors.New(t.agent.T("There is no /%s. The nearest is /%s; /help lists them all.", name, nearest(name, names)))
}

func coreSlashCommands() []SlashCommand {
	return []SlashCommand{
		{Name: "help", Help: "show this", Run: helpSlash},
		{Name: "skills", Help: "list the skills", Run: func(_ context.Context, c *Console, _ string) error {
			_, err := io.WriteString(c.Out, listSkills(c.Session.Agent, c.Session.Skills))
			return err
		}},
		{Name: "memory", Help: "show what is remembered", Run: memorySlash},
		{Name: "clear", Help: "start the conversation afresh; memory stays", Run: func(_ context.Context, c *Console, _ string) error {
			err := c.Session.Clear()
			if err == nil {
				c.Say("Cleared.")
			}
			return err
		}},
	}
}

func helpSlash(_ context.Context, c *Console, _ string) error {
	var text strings.Builder
	a, table := c.Session.Agent, tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)
	for _, command := range a.Slash {
		fmt.Fprintf(table, "/%s %s\t%s\n", command.Name, command.Args, cmp.Or(a.Catalog[command.Help], command.Help))
	}
	fmt.Fprintf(table, "quit, exit\t%s\n", a.T("leave"))
	table.Flush()
	_, err := io.WriteString(c.Out, text.String())
	return err
}

func memorySlash(_ context.Context, c *Console, _ string) error {
	a := c.Session.Agent
	if a.Memory == nil {
		return errors.New(a.T("Memory is off (memory.enabled)."))
	}
	memos := a.Memory.Recent()
	if len(memos) == 0 {
		c.Say("Memory is empty.")
	}
	var text strings.Builder
	for _, memo := range slices.Backward(memos) {
		fmt.Fprintf(&text, "%s = %s\n", memo.Key, memo.Value)
	}
	_, err := io.WriteString(c.Out, a.Secrets.Redact(text.String()))
	return err
}
