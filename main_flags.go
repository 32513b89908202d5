// Flags, which may stand before or after the command, and the help that lists them.

package main

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strings"
	"text/tabwriter"
)

func commonFlags() []Flag {
	flags := coreFlags()
	for _, addon := range addons {
		flags = append(flags, addon.Flags...)
	}
	return append(flags, Flag{"help", "", "show this"}, Flag{"version", "", "show the version"})
}

func parseCommandLine(args []string) (command Command, in *Invocation, err error) {
	all, known := commands(), commonFlags()
	var names []string
	for _, c := range all {
		known, names = append(known, c.Flags...), append(names, c.Name)
	}
	if in, err = splitArguments(args, known); err != nil {
		return command, nil, err
	}
	if len(in.Args) > 0 && in.Args[0] == "help" {
		in.Args, in.Flags["help"] = in.Args[1:], []string{"true"}
	}
	if command = all[0]; len(in.Args) > 0 {
		i := slices.Index(names, in.Args[0])
		if i <= 0 {
			return command, nil, fmt.Errorf("unknown command %q (the nearest is %q; a task goes after run)", in.Args[0], nearest(in.Args[0], names[1:]))
		}
		command, in.Args = all[i], in.Args[1:]
	}
	for name := range in.Flags {
		if !slices.ContainsFunc(append(commonFlags(), command.Flags...), func(f Flag) bool { return f.Name == name }) {
			return command, nil, fmt.Errorf("--%s does not go with %s", name, cmp.Or(command.Name, "the REPL"))
		}
	}
	if command.Args == "" && len(in.Args) > 0 {
		return command, nil, fmt.Errorf("%s takes no arguments", command.Name)
	}
	return command, in, nil
}

func splitArguments(args []string, known []Flag) (*Invocation, error) {
	in := &Invocation{Flags: Flags{}}
	for ; len(args) > 0 && args[0] != "--"; args = args[1:] {
		name, value, hasValue := strings.Cut(strings.TrimLeft(args[0], "-"), "=")
		if !strings.HasPrefix(args[0], "-") || name == "" || strings.ContainsAny(name, " \n") {
			in.Args = append(in.Args, args[0])
			continue
		}
		i := slices.IndexFunc(known, func(f Flag) bool { return f.Name == name || name == "h" && f.Name == "help" })
		switch {
		case i < 0:
			return nil, unknownFlag(name, known)
		case known[i].Value == "" && hasValue:
			return nil, fmt.Errorf("--%s takes no value", name)
		case known[i].Value == "":
			value = "true"
		case !hasValue && len(args) == 1:
			return nil, fmt.Errorf("--%s needs a %s", name, known[i].Value)
		case !hasValue:
			value, args = args[1], args[1:]
		}
		in.Flags[known[i].Name] = append(in.Flags[known[i].Name], value)
	}
	in.Args = append(in.Args, args[min(1, len(args)):]...)
	return in, nil
}

func unknownFlag(name string, known []Flag) error {
	var names []string
	for _, flag := range known {
		names = append(names, flag.Name)
	}
	return fmt.Errorf("unknown flag --%s (the nearest is --%s)", name, nearest(name, names))
}

func printHelp(out io.Writer, command Command) {
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	defer table.Flush()
	for _, c := range commands() {
		if command.Name == "" || c.Name == command.Name {
			fmt.Fprintf(table, "%s\t%s\n", oneLine("satchel "+c.Name+" "+c.Args, 80), c.Help)
		}
	}
	fmt.Fprintln(table, "\nFlags, before or after the command:")
	for _, flag := range slices.Concat(command.Flags, commonFlags()) {
		fmt.Fprintf(table, "  --%s %s\t%s\n", flag.Name, flag.Value, flag.Help)
	}
}
