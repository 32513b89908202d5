// The command line. Nothing refers to the main*.go files, so a host program can replace them.

package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"runtime/debug"
	"slices"
	"strings"
	"syscall"
)

// errShown marks an error that the user has already been told of, and errLimit the limit of rounds.
var errShown, errLimit = errors.New("shown"), errors.New("stopped at the limit of rounds")

func main() {
	if os.Getenv("GOGC") == "" {
		debug.SetGCPercent(60) // the model next door needs the memory more than we need the cycles
	}
	err := runCommandLine(os.Args[1:])
	if err != nil && !errors.Is(err, errShown) && !errors.Is(err, context.Canceled) {
		fmt.Fprintln(os.Stderr, "satchel:", plainText(err.Error()))
	}
	os.Exit(exitCode(err))
}

func exitCode(err error) int {
	switch {
	case err == nil:
		return 0
	case errors.Is(err, context.Canceled):
		return 130
	case errors.Is(err, errLimit):
		return 3
	case errors.As(err, new(UsageError)):
		return 2
	}
	return 1
}

func commands() []Command {
	session := []Flag{{"session", "ID", "open that session, or create it"}, {"resume", "", "open the latest session"}}
	all := []Command{
		{Name: "", Help: "chat; piped lines are a turn each", Flags: session, Run: chatCommand},
		{Name: "run", Args: "TASK", Help: "do one task; piped input is added to it", Run: runCommand,
			Flags: append(session, Flag{"quiet", "", "print only the final answer"}, Flag{"json", "", "print the events, a line of JSON each"})},
		{Name: "skills", Help: "list the skills", Flags: []Flag{{"json", "", "as JSON"}}, Run: skillsCommand},
	}
	for _, addon := range addons {
		for _, command := range addon.Commands {
			if i := slices.IndexFunc(all, func(c Command) bool { return c.Name == command.Name }); i >= 0 {
				all[i].Flags = slices.Concat(all[i].Flags, command.Flags)
			} else {
				all = append(all, command)
			}
		}
	}
	return all
}

func runCommandLine(args []string) error {
	command, in, err := parseCommandLine(args)
	switch {
	case err != nil:
		return UsageError{fmt.Errorf("%w; see satchel --help", err)}
	case in.Flags.Has("help"):
		printHelp(os.Stdout, command)
		return nil
	case in.Flags.Has("version"):
		fmt.Println("satchel", version())
		return nil
	}
	signals := []os.Signal{syscall.SIGTERM, syscall.SIGHUP}
	if command.Name != "" { // the REPL has its own use for Ctrl-C
		signals = append(signals, os.Interrupt)
	}
	ctx, stop := signal.NotifyContext(context.Background(), signals...)
	defer context.AfterFunc(ctx, stop)() // so that a second signal ends a slow shutdown
	in.Stdin, in.Stdout, in.Stderr = os.Stdin, os.Stdout, os.Stderr
	return command.Run(ctx, in)
}

// openSession opens the session that the flags name, with the terminal as its channel.
func (t *terminal) openSession(ctx context.Context) (s *Session, err error) {
	flags := t.agent.Config.Flags
	id := flags.Get("session")
	if flags.Has("resume") && id == "" {
		if id, err = t.agent.LatestSession(); err != nil {
			return nil, err
		}
	}
	if s, err = t.agent.Open(ctx, SessionOptions{ID: id, Route: Route{Channel: t}, Lingers: t.lingers}); err != nil {
		return nil, err
	}
	t.session.Store(s)
	t.agent.warnOfUnmatched("approve", t.agent.Config.Approve, s.Tools) // only now are all tools there
	return s, nil
}

func runCommand(ctx context.Context, in *Invocation) error {
	a, err := in.NewAgent()
	if err != nil {
		return err
	}
	defer a.Close()
	task, err := readTask(ctx, in)
	if err != nil {
		return err
	}
	if err := a.Runner.Usable(); err != nil {
		a.Warn("%v", err)
	}
	t := newTerminal(a)
	s, err := t.openSession(ctx)
	if err != nil {
		return err
	}
	turn, err := s.Ask(ctx, task)
	if err == nil && turn.Limited {
		err = errLimit
	}
	if err != nil {
		return errors.Join(err, errShown)
	}
	return t.lostOutput()
}

func readTask(ctx context.Context, in *Invocation) (string, error) {
	task := strings.Join(in.Args, " ")
	if !isTerminal(os.Stdin) {
		piped, err := interruptible(ctx, func() ([]byte, error) { return io.ReadAll(io.LimitReader(in.Stdin, maxInputBytes+1)) })
		if err != nil {
			return "", err
		}
		text, err := decodeText(piped)
		if err != nil && len(piped) <= maxInputBytes {
			return "", fmt.Errorf("the piped input is %w", err)
		}
		if task = joinParagraphs(task, trimNewlines(text)); len(piped) > maxInputBytes || len(task) > maxInputBytes {
			return "", fmt.Errorf("the piped input is %w of %s; put it in a file in the workspace", errTooLong, byteCount(maxInputBytes))
		}
	}
	if strings.TrimSpace(task) == "" {
		return "", UsageError{errors.New(`run needs a task, as in: satchel run "total the sales in data.csv"`)}
	}
	return task, nil
}

// interruptible stops waiting for a read when ctx ends.
func interruptible[T any](ctx context.Context, read func() (T, error)) (value T, err error) {
	var got T
	done := make(chan error, 1)
	go func() {
		var err error
		got, err = read()
		done <- err
	}()
	select {
	case err = <-done:
		return got, err
	case <-ctx.Done():
		return value, ctx.Err()
	}
}

func skillsCommand(_ context.Context, in *Invocation) error {
	a, err := in.NewAgent()
	if err != nil {
		return err
	}
	defer a.Close()
	if in.Flags.Has("json") {
		_, err = fmt.Fprintln(in.Stdout, visibleText(string(encodeJSON(append(Skills{}, a.Skills...)))))
		return err
	}
	_, err = io.WriteString(plainWriter{in.Stdout}, listSkills(a, a.Skills))
	return err
}

func listSkills(a *Agent, skills Skills) string {
	if len(skills) == 0 {
		return a.T("No skills. Add one as skills/NAME/SKILL.md.") + "\n"
	}
	var list strings.Builder
	for _, skill := range skills {
		fmt.Fprintf(&list, "%s: %s\n", skill.Name, oneLine(skill.Description, maxSkillBytes))
	}
	return list.String()
}
