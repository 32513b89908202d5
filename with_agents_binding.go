// An agent's tools. A binding shows one under another name or description, and pins or hides arguments.

package main

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
)

type agentsBinding struct {
	Tool        string         `json:"tool"`
	As          string         `json:"as"`
	Description string         `json:"description"`
	Pin         map[string]any `json:"pin"`
	Hide        []string       `json:"hide"`
}

func (b agentsBinding) isPlain() bool {
	return b.As == "" && b.Description == "" && b.Pin == nil && b.Hide == nil
}

// setTools takes a tool that has a binding only through that, or a glob would be a way round its pins.
func (f *agentFile) setTools(s *Session) error {
	if f.Tools == nil {
		return nil
	}
	var chosen Profile
	for _, binding := range f.Tools {
		tools, err := binding.tools(s)
		if err != nil {
			return fmt.Errorf("tools: %w", err)
		}
		for _, tool := range tools {
			bound := slices.ContainsFunc(f.Tools, func(b agentsBinding) bool { return !b.isPlain() && (b.Tool == tool.Name || b.As == tool.Name) })
			if !agentsIsGlob(binding.Tool) || !bound {
				if slices.ContainsFunc(chosen.Tools, func(t *Tool) bool { return t.Name == tool.Name && t != tool }) {
					return fmt.Errorf("tools: two of them are called %s", tool.Name)
				}
				chosen.AddTool(tool)
			}
		}
	}
	s.Tools = chosen.Tools
	return nil
}

// tools finds what an entry stands for. A glob chooses among the session's tools; a name may also switch a built-in one on.
func (b agentsBinding) tools(s *Session) ([]*Tool, error) {
	tool := cmp.Or(s.Tool(b.Tool), s.Agent.Builtins[b.Tool])
	switch {
	case agentsIsGlob(b.Tool) && b.isPlain():
		return slices.DeleteFunc(slices.Clone(s.Tools), func(t *Tool) bool { return !matchesAny([]string{b.Tool}, t.Name) }), checkGlobs("tools", b.Tool)
	case b.Tool == subagentTool && b.isPlain() && (tool == nil || tool.Description == subagentHelp): // it comes with "subagents"
		return nil, nil
	case tool == nil && strings.Contains(b.Tool, "__"): // its server may only be down
		s.Agent.Warn("the tool %s is not there, so the agent goes without it", b.Tool)
		return nil, nil
	case tool == nil:
		names := slices.Sorted(maps.Keys(s.Agent.Builtins))
		for _, tool := range s.Tools {
			names = append(names, tool.Name)
		}
		return nil, fmt.Errorf("there is no tool %q; the nearest is %q", b.Tool, nearest(b.Tool, names))
	case b.isPlain():
		return []*Tool{tool}, nil
	}
	face, err := b.bind(tool)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", b.Tool, err)
	}
	return []*Tool{face}, nil
}

var agentsToolName = pattern(`^[a-zA-Z0-9_-]{1,64}$`) // what servers accept

func (b agentsBinding) bind(tool *Tool) (*Tool, error) {
	if b.As != "" && !agentsToolName().MatchString(b.As) {
		return nil, errors.New(`"as" takes up to 64 letters, digits, dashes and underscores`)
	}
	withheld := slices.Concat(slices.Sorted(maps.Keys(b.Pin)), b.Hide)
	schema, err := b.narrow(tool.Schema, withheld)
	face := &Tool{Name: cmp.Or(b.As, tool.Name), Description: cmp.Or(b.Description, tool.Description), Schema: schema, Available: tool.Available}
	face.Bind = func(given json.RawMessage) (*Tool, json.RawMessage) {
		args := map[string]any{}
		decodeJSON(string(given), &args)
		// An open schema lets any key through, and some servers read "Path" as "path".
		maps.DeleteFunc(args, func(key string, _ any) bool {
			return slices.ContainsFunc(withheld, func(name string) bool { return strings.EqualFold(name, key) })
		})
		maps.Copy(args, b.Pin)
		return tool, encodeJSON(args)
	}
	return face, err
}

// narrow returns the schema that the model sees.
func (b agentsBinding) narrow(whole Schema, withheld []string) (Schema, error) {
	schema := Schema{}
	decodeJSON(string(encodeJSON(whole)), &schema)
	for _, name := range withheld {
		value, pinned := b.Pin[name]
		if _, known := whole.properties()[name]; !known {
			return nil, unknownKey("", name, slices.Sorted(maps.Keys(whole.properties())))
		} else if !pinned && whole.requires(name) {
			return nil, fmt.Errorf("%q is required, so it cannot be hidden; pin it to a value", name)
		} else if err := whole.property(name).Check(value); pinned && err != nil {
			return nil, fmt.Errorf("pin %q: %w", name, err)
		}
		if delete(schema.properties(), name); schema.requires(name) {
			schema["required"] = slices.DeleteFunc(schema.list("required"), func(other any) bool { return other == name })
		}
	}
	return schema, nil
}

// agentsWithRealNames adds the names that approval and hooks see, where the globs match an alias,
// or a label such as an MCP server's own spelling.
func agentsWithRealNames(s *Session, globs []string) []string {
	names := slices.Clone(globs)
	for _, tool := range s.Tools {
		real := tool
		for real.Bind != nil {
			real, _ = real.Bind(json.RawMessage("{}"))
		}
		if matchesAny(globs, tool.Name) || matchesAny(globs, real.Label) {
			names = append(names, real.Name)
		}
	}
	return names
}
