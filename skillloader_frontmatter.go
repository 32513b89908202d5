// Frontmatter: the YAML between --- lines, read leniently. A broken key spoils only itself.

package main

import (
	"errors"
	"fmt"
	"strings"
	"unicode"
	"unicode/utf8"
)

// Frontmatter holds what JSON would: maps, lists, strings, json.Numbers, booleans and nil.
type Frontmatter map[string]any

// Text returns a scalar as trimmed text, and "" for anything else.
func (f Frontmatter) Text(key string) string {
	switch value := f[key].(type) {
	case nil, map[string]any, []any:
		return ""
	default:
		return strings.TrimSpace(fmt.Sprint(value))
	}
}

var listItem = pattern(`(?:[^\s,(]|\([^)]*\))+`)

// List returns names written as a YAML list, or parted by commas or spaces outside parentheses.
func (f Frontmatter) List(key string) (names []string) {
	items, isList := f[key].([]any)
	if !isList {
		return listItem().FindAllString(f.Text(key), -1)
	}
	for _, item := range items {
		names = append(names, fmt.Sprint(item))
	}
	return names
}

// ReadFrontmatter reads a Markdown file's header and body. Its errors name the file.
func ReadFrontmatter(path string, limit int64) (Frontmatter, string, error) {
	text, err := readText(path, limit)
	if err != nil {
		return nil, "", err
	}
	header, body, err := parseFrontmatter(text)
	if err != nil {
		return nil, "", fmt.Errorf("%s: %w", path, err)
	}
	return header, body, nil
}

func parseFrontmatter(text string) (Frontmatter, string, error) {
	first, rest, _ := strings.Cut(strings.TrimLeft(text, " \t\n"), "\n")
	if strings.TrimSpace(first) != "---" {
		return nil, "", errors.New("no frontmatter: it must start with a line of ---, then description: and another ---")
	}
	var lines []string
	for rest != "" {
		var line string
		line, rest, _ = strings.Cut(rest, "\n")
		if end := strings.TrimRight(line, " \t"); end == "---" || end == "..." {
			parser := yamlParser{anchors: map[string]any{}}
			header := parser.mapping(lines, 0)
			return header, strings.TrimSpace(rest), parser.err
		}
		lines = append(lines, line)
	}
	return nil, "", errors.New("its frontmatter has no closing line of ---")
}

// maxYAMLDepth is far beyond any real header, and keeps a hostile one cheap.
const maxYAMLDepth = 24

// A yamlParser reads block structure. Scalars and [flow] values are in skillloader_scalar.go.
type yamlParser struct {
	anchors map[string]any
	err     error
}

// mapping reads "key: value" entries. An entry runs on to the next key at its own indentation.
func (p *yamlParser) mapping(lines []string, depth int) map[string]any {
	entries := map[string]any{}
	for _, group := range yamlGroups(lines, func(line string) bool { _, _, ok := yamlKey(line); return ok }) {
		key, first, _ := yamlKey(strings.TrimSpace(group[0]))
		// People start a description with [brackets] or put colons in it, and always mean text.
		text := depth == 0 && (key == "name" || key == "description")
		entries[key] = p.value(first, group[1:], indentOf(group[0]), depth, text)
	}
	return entries
}

func (p *yamlParser) sequence(lines []string, depth int) (items []any) {
	for _, group := range yamlGroups(lines, isYAMLItem) {
		indent := indentOf(group[0])
		group[0] = group[0][:indent] + " " + group[0][indent+1:] // without its dash, an item is a block
		items = append(items, p.value("", group, indent, depth, false))
	}
	return items
}

// value reads what follows a key: the rest of its line, and the lines below.
func (p *yamlParser) value(first string, rest []string, indent, depth int, text bool) any {
	first = strings.TrimSpace(first)
	word, after, _ := strings.Cut(first, " ")
	switch {
	case depth > maxYAMLDepth:
		return nil
	case yamlProperty().MatchString(word):
		value := p.value(after, rest, indent, depth+1, text)
		p.anchors["*"+word[1:]] = value
		return value
	case p.anchors[first] != nil:
		return p.anchors[first]
	case first == "" || first[0] == '#':
		return p.block(rest, indent, depth+1, text)
	case (first[0] == '|' || first[0] == '>') && blockHeader().MatchString(first):
		return blockScalar(word, rest, indent)
	case first[0] == '"' || first[0] == '\'' || !text && (first[0] == '[' || first[0] == '{'):
		flow := yamlFlow{rest: first + "\n" + strings.Join(rest, "\n")}
		value := flow.value(depth)
		if flow.skipSpace(); !flow.broken && flow.rest == "" {
			return value
		}
		if flow.broken && text {
			p.err = fmt.Errorf("its frontmatter has a quote that is never closed: %s", oneLine(first, 40))
		}
	}
	return plainScalar(first, rest)
}

var (
	yamlProperty = pattern(`^(&[\w-]+|!!\w+)$`) // an anchor or a tag
	blockHeader  = pattern(`^[|>]([+-]?[1-9]?|[1-9][+-])(\s+#.*)?$`)
)

// block reads a value that starts on a line of its own.
func (p *yamlParser) block(lines []string, indent, depth int, text bool) any {
	for i, line := range lines {
		line = strings.TrimSpace(line)
		_, _, isKey := yamlKey(line)
		switch {
		case line == "" || line[0] == '#':
		case isYAMLItem(line) && !text:
			return p.sequence(lines[i:], depth)
		case isKey && !text:
			return p.mapping(lines[i:], depth)
		default:
			return p.value(line, lines[i+1:], indent, depth, text)
		}
	}
	return nil
}

// yamlGroups cuts lines before each one that starts an entry and is indented no more than the first such.
func yamlGroups(lines []string, starts func(line string) bool) (groups [][]string) {
	indent := 0
	for _, line := range lines {
		if (groups == nil || indentOf(line) <= indent) && starts(strings.TrimSpace(line)) {
			groups, indent = append(groups, nil), indentOf(line)
		}
		if n := len(groups); n > 0 {
			groups[n-1] = append(groups[n-1], line)
		}
	}
	return groups
}

func yamlKey(line string) (key, rest string, ok bool) {
	if line == "" || isYAMLItem(line) || strings.ContainsAny(line[:1], "#[{") {
		return "", "", false
	}
	if line[0] == '"' || line[0] == '\'' {
		flow := yamlFlow{rest: line}
		key = flow.quoted()
		rest, ok = strings.CutPrefix(strings.TrimSpace(flow.rest), ":")
		return key, rest, ok
	}
	for i := range len(line) {
		// Any space will do: text copied from a web page has no-break ones.
		if next, _ := utf8.DecodeRuneInString(line[i+1:]); line[i] == ':' && (i+1 == len(line) || unicode.IsSpace(next)) {
			return strings.TrimSpace(line[:i]), line[i+1:], true
		}
	}
	return "", "", false
}

func isYAMLItem(line string) bool { return line == "-" || strings.HasPrefix(line, "- ") }

func indentOf(line string) int { return len(line) - len(strings.TrimLeft(line, " \t")) }
