// YAML's scalars in all their styles, and its [flow] and {flow} collections.

package main

import (
	"encoding/json"
	"strconv"
	"strings"
)

// plainScalar reads unquoted text. Unlike strict YAML it allows ": ", the commonest slip in real headers.
func plainScalar(first string, rest []string) any {
	var text strings.Builder
	gap := ""
	for _, line := range append([]string{first}, rest...) {
		line = strings.TrimSpace(line)
		if line == "" {
			gap = strings.TrimPrefix(gap, " ") + "\n"
		} else if line[0] != '#' {
			line, _, _ = strings.Cut(line, " #")
			line, _, _ = strings.Cut(line, "\t#")
			text.WriteString(gap + strings.TrimSpace(line))
			gap = " "
		}
	}
	return typedScalar(text.String())
}

func typedScalar(text string) any {
	switch {
	case text == "" || text == "~" || text == "null":
		return nil
	case text == "true" || text == "false":
		return text == "true"
	case strings.ContainsAny(text[:1], "-0123456789") && json.Valid([]byte(text)):
		return json.Number(text)
	}
	return text
}

// blockScalar reads the lines under a header such as | or >-.
func blockScalar(header string, lines []string, parentIndent int) string {
	indent := -1
	if i := strings.IndexAny(header, "123456789"); i >= 0 {
		indent = parentIndent + int(header[i]-'0')
	}
	var text strings.Builder
	breaks, foldable := 0, false
	for _, line := range lines {
		if strings.TrimSpace(line) == "" && (indent < 0 || len(line) <= indent) {
			breaks++
			continue
		}
		if indent < 0 {
			indent = indentOf(line)
		}
		if indentOf(line) < indent && strings.HasPrefix(strings.TrimSpace(line), "#") {
			continue
		}
		line = line[min(indent, indentOf(line)):]
		// Folding joins ordinary lines only: the breaks around a more indented one stay.
		ordinary := header[0] == '>' && indentOf(line) == 0
		if foldable && ordinary {
			text.WriteString(foldedBreaks(breaks))
		} else {
			text.WriteString(strings.Repeat("\n", breaks))
		}
		text.WriteString(line)
		breaks, foldable = 1, ordinary
	}
	if strings.Contains(header, "-") || text.Len() == 0 {
		breaks = 0
	} else if !strings.Contains(header, "+") {
		breaks = 1
	}
	return text.String() + strings.Repeat("\n", breaks)
}

// foldedBreaks is what n line breaks in a row become: one is a space, and of more the first is dropped.
func foldedBreaks(n int) string {
	if n == 1 {
		return " "
	}
	return strings.Repeat("\n", n-1)
}

// A yamlFlow reads quoted text and bracketed collections, which pay no heed to indentation.
type yamlFlow struct {
	rest   string
	broken bool
}

func (f *yamlFlow) value(depth int) any {
	f.skipSpace()
	switch {
	case f.rest == "" || depth > maxYAMLDepth:
		f.broken = true
		return nil
	case f.rest[0] == '"' || f.rest[0] == '\'':
		return f.quoted()
	case f.take("["):
		items := []any{}
		f.entries("]", depth, func(key, value any, paired bool) {
			if paired {
				key = map[string]any{Frontmatter{"": key}.Text(""): value}
			}
			items = append(items, key)
		})
		return items
	case f.take("{"):
		entries := map[string]any{}
		f.entries("}", depth, func(key, value any, _ bool) { entries[Frontmatter{"": key}.Text("")] = value })
		return entries
	}
	end := flowWordEnd().FindStringIndex(f.rest)[0]
	word := strings.Join(strings.Fields(f.rest[:end]), " ")
	f.rest = f.rest[end:]
	return typedScalar(word)
}

var flowWordEnd = pattern(`[,\]}]|:[\s,\]}]|\s#|$`)

func (f *yamlFlow) entries(closer string, depth int, add func(key, value any, paired bool)) {
	for !f.broken && !f.take(closer) {
		var value any
		key := f.value(depth + 1)
		paired := f.take(":")
		if paired {
			value = f.value(depth + 1)
		}
		add(key, value, paired)
		f.broken = f.broken || !f.take(",") && !strings.HasPrefix(f.rest, closer)
	}
}

func (f *yamlFlow) take(token string) (found bool) {
	f.skipSpace()
	f.rest, found = strings.CutPrefix(f.rest, token)
	return found
}

func (f *yamlFlow) skipSpace() {
	for f.rest = strings.TrimLeft(f.rest, " \t\n"); strings.HasPrefix(f.rest, "#"); {
		f.rest = strings.TrimLeft(f.rest[lineEnd(f.rest):], " \t\n")
	}
}

func (f *yamlFlow) quoted() string {
	var text strings.Builder
	quote := f.rest[0]
	for f.rest = f.rest[1:]; f.rest != ""; {
		switch c := f.rest[0]; {
		case quote == '\'' && strings.HasPrefix(f.rest, "''"):
			text.WriteByte('\'')
			f.rest = f.rest[2:]
		case c == quote:
			f.rest = f.rest[1:]
			return text.String()
		case c == '\\' && quote == '"' && len(f.rest) > 1:
			text.WriteString(f.escape())
		case c == ' ' || c == '\t' || c == '\n':
			space := f.rest[:len(f.rest)-len(strings.TrimLeft(f.rest, " \t\n"))]
			f.rest = f.rest[len(space):]
			if n := strings.Count(space, "\n"); n > 0 {
				space = foldedBreaks(n)
			}
			text.WriteString(space)
		default:
			text.WriteByte(c)
			f.rest = f.rest[1:]
		}
	}
	f.broken = true
	return ""
}

// escape reads one backslash sequence. An unknown one, as in a Windows path, stays as it was typed.
func (f *yamlFlow) escape() (text string) {
	const names, meanings = "0e /\tN_LP", "\x00\x1b /\t\u0085\u00a0\u2028\u2029" // those that Go lacks
	if f.rest[1] == '\n' {
		f.rest = strings.TrimLeft(f.rest[2:], " \t")
	} else if i := strings.IndexByte(names, f.rest[1]); i >= 0 {
		text, f.rest = string([]rune(meanings)[i]), f.rest[2:]
	} else if r, _, rest, err := strconv.UnquoteChar(f.rest, '"'); err == nil {
		text, f.rest = string(r), rest
	} else if pair := headOf(f.rest, 12); len(pair) == 12 && f.rest[1] == 'u' && json.Unmarshal([]byte(`"`+pair+`"`), &text) == nil {
		f.rest = f.rest[12:] // a surrogate pair, as JSON writers produce
	} else {
		text, f.rest = `\`, f.rest[1:]
	}
	return text
}
