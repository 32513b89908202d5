// tools/NAME.json: checking the file, and filling its templates.
// In a template {name} is an argument. Filling takes one pass, so a value is never read as a template.

package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
)

type toolfileRun = func(context.Context, *Call) (Result, error)

func (f *toolfile) readJSON(a *Agent) (run toolfileRun, err error) {
	var value any
	if err := decodeJSON(f.text, &value); err != nil {
		return nil, err
	}
	if err = schemaOf(reflect.TypeFor[toolfileSpec](), false).Check(value); err == nil {
		err = decodeJSON(f.text, &f.toolfileSpec)
	}
	if err == nil {
		run, err = f.prepare(a)
	}
	if err != nil {
		return nil, fmt.Errorf("line %d: %w", f.lineOf(err), err)
	}
	return run, nil
}

var toolfileQuoted = pattern(`"(?:[^"\\]|\\.)*"`)

// lineOf finds in the file the first key or value that an error quotes.
func (f *toolfile) lineOf(err error) int {
	quoted := toolfileQuoted().FindString(err.Error())
	key, _, _ := strings.Cut(strings.Trim(quoted[strings.LastIndexByte(quoted, '.')+1:], `"`), "[")
	at := strings.Index(f.text, quoted)
	if at < 0 {
		at = max(strings.LastIndex(f.text, `"`+key+`"`), 0)
	}
	return 1 + strings.Count(f.text[:at], "\n")
}

func (f *toolfile) prepare(a *Agent) (toolfileRun, error) {
	switch err := f.checkParameters(); {
	case strings.TrimSpace(f.Description) == "":
		return nil, errors.New(`"description" is required`)
	case (len(f.Command) == 0) == (f.HTTP == nil):
		return nil, errors.New(`it needs either "command" or "http"`)
	case err != nil:
		return nil, err
	case f.HTTP != nil:
		return f.prepareRequest(a)
	}
	return f.prepareCommand(a)
}

func (f *toolfile) checkParameters() error {
	var form struct {
		Type       string                    `json:"type" enum:"object"`
		Properties map[string]map[string]any `json:"properties"`
		Required   []string                  `json:"required"`
		Additional bool                      `json:"additionalProperties"`
	}
	schema := Schema{"type": "object", "properties": map[string]any{}, "additionalProperties": false}
	maps.Copy(schema, f.Parameters)
	if err := schemaOf(reflect.TypeOf(form), false).Check(map[string]any(schema)); err != nil {
		return fmt.Errorf(`%w; parameters is a JSON Schema, with each argument under properties`, err)
	}
	f.Parameters = schema
	used := string(encodeJSON([]any{f.Command, f.HTTP}))
	for _, name := range slices.Sorted(maps.Keys(schema.properties())) {
		if placeholder := "{" + name + "}"; toolfilePlaceholder().FindString(placeholder) != placeholder || !strings.Contains(used, placeholder) {
			return fmt.Errorf("the parameter %q is not used: write it as %s, with a name of letters, digits and _", name, placeholder)
		} else if err := toolfileCheckTypes(schema.property(name)); err != nil {
			return err
		}
	}
	for _, name := range schema.list("required") {
		if schema.property(name.(string)) == nil {
			return fmt.Errorf("%q is required, but is not among the properties", name)
		}
	}
	return nil
}

// toolfileCheckTypes catches a type such as "str", which no argument could ever have.
func toolfileCheckTypes(schema Schema) error {
	const kinds = "string integer number boolean array object null"
	if kind, named := schema["type"].(string); named && !slices.Contains(strings.Fields(kinds), kind) {
		return fmt.Errorf("%q is not a type; the types are: %s", kind, kinds)
	} else if items := schema.child("items"); items != nil {
		return toolfileCheckTypes(items)
	}
	return nil
}

// toolfilePlaceholder also matches ${NAME}, which is never an argument.
var toolfilePlaceholder = pattern(`\$?\{\w+\}`)

// parameter returns the name that a whole text stands for, or "". Other braces, as in awk's {print}, are only text.
func (f *toolfile) parameter(text string) string {
	if name := strings.Trim(text, "{}"); text == "{"+name+"}" && Schema(f.Parameters).property(name) != nil {
		return name
	}
	return ""
}

// parametersIn returns the names that a template uses.
func (f *toolfile) parametersIn(template string) (names []string) {
	for _, placeholder := range toolfilePlaceholder().FindAllString(template, -1) {
		if name := f.parameter(placeholder); name != "" {
			names = append(names, name)
		}
	}
	return names
}

// optional reports whether a call may leave the parameter without a value.
func (f *toolfile) optional(name string) bool {
	return !Schema(f.Parameters).requires(name) && Schema(f.Parameters).property(name)["default"] == nil
}

// A toolfileFiller fills templates for one call.
type toolfileFiller struct {
	*toolfile
	args      map[string]any
	variables map[string]string // by their placeholders
}

func (f *toolfile) filler(args json.RawMessage, variables map[string]string) toolfileFiller {
	filler := toolfileFiller{toolfile: f, variables: variables}
	decodeJSON(string(args), &filler.args) // they were checked against the schema
	return filler
}

// fill escapes each value for its place. It reports false if the template names an argument that was left out.
func (f toolfileFiller) fill(template string, escape func(string) string) (text string, whole bool) {
	whole = true
	return toolfilePlaceholder().ReplaceAllStringFunc(template, func(placeholder string) string {
		if value, isVariable := f.variables[placeholder]; isVariable {
			return escape(value)
		} else if name := f.parameter(placeholder); name != "" {
			whole = whole && f.args[name] != nil
			return escape(toolfileSpell(f.args[name]))
		}
		return placeholder
	}), whole
}

// fillEach is fill, but gives a text for each item if the template is a list argument and nothing else.
func (f toolfileFiller) fillEach(template string, escape func(string) string) (texts []string) {
	if items, isList := f.args[f.parameter(template)].([]any); isList {
		for _, item := range items {
			texts = append(texts, escape(toolfileSpell(item)))
		}
	} else if text, whole := f.fill(template, escape); whole {
		texts = append(texts, text)
	}
	return texts
}

func toolfileSpell(value any) string {
	if text, isText := value.(string); isText {
		return text
	}
	return string(encodeJSON(value))
}

func toolfileAsIs(text string) string { return text }
