// Add-ons: how a with_NAME.go file plugs in. The core never names one.

package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"reflect"
	"sync"
)

// An Addon is registered from its file's init. Every field but Name is optional.
// One that the user has not switched on must cost nothing: no prompt text, no start-up work, no socket.
type Addon struct {
	Name  string
	Order int // lower goes first; the name breaks ties

	// Config maps each of its keys, such as "schedules" or "skills.apply", to a value of that key's type.
	// The config file is checked against it, and Config.Section reads it.
	Config   map[string]any
	Flags    []Flag // for every command
	Commands []Command
	Backends map[string]func(*Agent, *Model) (Backend, error) // by the value of llm.backend

	Load      func(c *Config, file map[string]any) error // sees the config file before it is checked
	Configure func(c *Config) error                      // after the file and the flags are applied
	Setup     func(a *Agent) error                       // once for each agent, after the core is built
	Doctor    func(ctx context.Context, a *Agent) []Finding
}

// addons is the only global state, and is fixed before main starts.
var addons []Addon

func register(addon Addon) {
	addons = append(addons, addon)
	sortBy(addons, func(a, b Addon) int { return cmp.Or(cmp.Compare(a.Order, b.Order), cmp.Compare(a.Name, b.Name)) })
}

func (a *Agent) setUpAddons() error {
	for _, addon := range addons {
		if addon.Setup != nil {
			if err := addon.Setup(a); err != nil {
				return err
			}
		}
	}
	return nil
}

// stateOf returns the one T in Agent.State or Session.State, which starts as a zero T.
func stateOf[T any](state *sync.Map) *T {
	value, found := state.Load(reflect.TypeFor[T]())
	if !found {
		value, _ = state.LoadOrStore(reflect.TypeFor[T](), new(T))
	}
	return value.(*T)
}

// readState decodes an add-on's own JSON file. One that is missing gives a zero T; so does a damaged one, which is set aside.
func readState[T any](a *Agent, path string) (state T, err error) {
	data, err := readFile(path, maxLineBytes)
	if errors.Is(err, fs.ErrNotExist) {
		return state, nil
	} else if err = cmp.Or(err, decodeJSON(string(data), &state)); err != nil {
		aside := path + ".damaged-" + newID()
		a.Warn("%s is damaged (%v), and was set aside as %s", path, err, aside)
		return *new(T), os.Rename(path, aside)
	}
	return state, nil
}

// A Flag is written --name, or --name VALUE if Value names what follows.
type Flag struct{ Name, Value, Help string }

// Flags holds the values given for each flag, in order. A flag without a value has "true".
type Flags map[string][]string

// Get returns the last value given, or "".
func (f Flags) Get(name string) string {
	if values := f[name]; len(values) > 0 {
		return values[len(values)-1]
	}
	return ""
}

// Has reports whether the flag was given.
func (f Flags) Has(name string) bool { return len(f[name]) > 0 }

// A Command is a word after the program's name.
// One with the name of a core command, which for the REPL is "", only adds its Flags to that.
type Command struct {
	Name, Args, Help string
	Flags            []Flag
	// Run's context ends at SIGINT or SIGTERM. Its error becomes the exit code: 2 for a UsageError, else 1.
	Run func(ctx context.Context, in *Invocation) error
}

// An Invocation is a command's share of the process.
type Invocation struct {
	Args           []string
	Flags          Flags
	Stdin          io.Reader
	Stdout, Stderr io.Writer // raw: put plainWriter between them and untrusted text
}

// NewAgent builds the agent that the current folder and the flags describe.
func (in *Invocation) NewAgent() (*Agent, error) {
	config, err := LoadConfig(".", in.Flags)
	if err != nil {
		return nil, err
	}
	return NewAgent(config)
}

// A SlashCommand is typed in the REPL as /name. It runs between turns.
type SlashCommand struct {
	Name, Args, Help string
	Run              func(ctx context.Context, c *Console, arg string) error
}

// A Console is the REPL as a slash command sees it.
type Console struct {
	Session *Session
	Out     io.Writer // control characters are taken out
}

// Say prints a line, translated.
func (c *Console) Say(format string, args ...any) {
	fmt.Fprintln(c.Out, c.Session.Agent.T(format, args...))
}

// A Finding is one line of `satchel doctor`.
type Finding struct {
	Topic, Text string
	Fix         string   // set if this is a fault
	Addresses   []string // where this part of the config may connect
}
