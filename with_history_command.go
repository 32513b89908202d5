// `satchel sessions`, and the forms in which a history is shown.

package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"slices"
	"strings"
	"text/tabwriter"
)

func historyCommand() Command {
	return Command{
		Name: "sessions", Args: "[list|show|export|delete] [ID]", Help: "look at stored sessions, or delete them", Run: historyRunCommand,
		Flags: []Flag{{"json", "", "list as JSON"}, {"tree", "", "show or export every branch"}},
	}
}

func historyRunCommand(_ context.Context, in *Invocation) error {
	a, err := in.NewAgent()
	if err != nil {
		return err
	}
	defer a.Close()
	verb, ids := "list", in.Args
	if len(ids) > 0 {
		verb, ids = ids[0], ids[1:]
	}
	switch out := (plainWriter{in.Stdout}); {
	case verb == "list" && len(ids) == 0:
		err = historyList(a, out, in.Flags.Has("json"))
	case (verb == "show" || verb == "export") && len(ids) == 1:
		err = historyPrint(a, out, ids[0], verb == "export" || in.Flags.Has("json"), in.Flags.Has("tree"))
	case verb == "delete" && len(ids) > 0:
		err = historyDelete(a, out, ids)
	default:
		return UsageError{errors.New("write sessions list, sessions show ID, sessions export ID or sessions delete ID")}
	}
	if errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("no such session (%w); satchel sessions lists them", err)
	}
	return err
}

type historyListing struct {
	SessionInfo
	Messages int    `json:"messages"`
	Title    string `json:"title"`
	Problem  string `json:"problem,omitempty"`
}

func historyList(a *Agent, out io.Writer, asJSON bool) error {
	list, err := a.Sessions.List()
	if err != nil {
		return err
	}
	rows := []historyListing{}
	for _, info := range list {
		rows = append(rows, historyDescribe(a.Sessions, info))
	}
	if asJSON {
		_, err = fmt.Fprintln(out, visibleText(string(encodeJSON(rows))))
		return err
	}
	var text strings.Builder
	table := tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)
	for _, row := range rows {
		fmt.Fprintf(table, "%s\t%s\t%s\t%s\n", row.ID, row.Updated.Local().Format("2006-01-02 15:04"), a.T("%d messages", row.Messages), cmp.Or(row.Problem, row.Title))
	}
	table.Flush()
	_, err = io.WriteString(out, cmp.Or(text.String(), a.T("No sessions yet.")+"\n"))
	return err
}

func historyDescribe(store SessionStore, info SessionInfo) historyListing {
	entries, err := store.Read(info.ID)
	if err != nil {
		return historyListing{SessionInfo: info, Problem: err.Error()}
	}
	h := NewHistory(nil, entries)
	row, nodes := historyListing{SessionInfo: info}, h.Nodes()
	if row.Messages = len(nodes); row.Messages > 0 {
		row.Title = historyGlimpse(append(h.Path(), nodes[0])[0].Message.Text)
	}
	return row
}

func historyPrint(a *Agent, out io.Writer, id string, asJSON, wholeTree bool) error {
	entries, err := a.Sessions.Read(id)
	if err != nil {
		return err
	}
	var text string
	switch h := NewHistory(nil, entries); {
	case asJSON && wholeTree:
		text = historyJSON(id, h.Head(), h.Nodes())
	case asJSON:
		text = historyJSON(id, h.Head(), h.Path())
	case wholeTree:
		text = historyOutline(h)
	default:
		text = historyMarkdown(h.Path())
	}
	_, err = io.WriteString(out, text)
	return err
}

// historyDelete also deletes the sessions of their subagents, which hold parts of the same conversations.
func historyDelete(a *Agent, out io.Writer, ids []string) error {
	list, err := a.Sessions.List()
	if err != nil {
		return err
	}
	deleted := map[string]bool{}
	for _, id := range ids {
		family := []string{id}
		for _, info := range list {
			if strings.HasPrefix(info.ID, id+"+sub-") {
				family = append(family, info.ID)
			}
		}
		for _, id := range slices.DeleteFunc(family, func(id string) bool { return deleted[id] }) {
			if err := a.Sessions.Delete(id); err != nil {
				return err
			}
			deleted[id] = true
			fmt.Fprintln(out, a.T("Deleted %s.", id))
		}
	}
	return nil
}

func historyGlimpse(text string) string { return oneLine(headOf(text, 1000), 70) }

func historyAuthor(node Node) string {
	if node.Summary {
		return "summary"
	} else if source := node.Message.Source; source != "" {
		return node.Message.Role + " (" + oneLine(source, 40) + ")"
	}
	return node.Message.Role
}

func historyLine(node Node) string {
	return fmt.Sprintf("#%d %s: %s", node.ID, historyAuthor(node), historyGlimpse(node.Message.Text+spellCalls(node.Message.Calls)))
}

// historyOutline gives a line to each message, with * on the current branch. At a fork, the current or else
// the latest branch goes straight on, and the others are set in before it.
func historyOutline(h *History) string {
	const deepest = 40 // bytes of indentation
	t, current := newHistoryTree(h), map[int]bool{}
	for _, node := range h.Path() {
		current[node.ID] = true
	}
	var text strings.Builder
	var branch func(id int, first, indent string)
	branch = func(id int, first, indent string) {
		for ; ; first = indent {
			if mark := "  "; id != 0 {
				if current[id] {
					mark = "* "
				}
				text.WriteString(mark + first + historyLine(t.nodes[id]) + "\n")
			}
			children := t.children[id]
			if children == nil {
				return
			}
			id = children[len(children)-1]
			if i := slices.IndexFunc(children, func(id int) bool { return current[id] }); i >= 0 {
				id = children[i]
			}
			for _, child := range children {
				if outer := headOf(indent, deepest); child != id {
					branch(child, outer+"├ ", outer+"│ ")
				}
			}
		}
	}
	branch(0, "", "")
	return text.String()
}

func historyMarkdown(nodes []Node) string {
	var text strings.Builder
	for _, node := range nodes {
		m := node.Message
		body := strings.TrimSpace(m.Text + spellCalls(m.Calls) + strings.Repeat("\n(a picture)", len(m.Images)))
		if m.Role == RoleTool {
			body = "    " + strings.ReplaceAll(body, "\n", "\n    ")
		}
		fmt.Fprintf(&text, "## #%d %s\n\n%s\n\n", node.ID, historyAuthor(node), body)
	}
	return plainText(text.String())
}

// A historyExport is a message in the chat completions form, with its place in the tree.
type historyExport struct {
	ID      int     `json:"id"`
	Parent  int     `json:"parent"`
	Role    string  `json:"role"`
	Content string  `json:"content"`
	Calls   []any   `json:"tool_calls,omitempty"`
	CallID  string  `json:"tool_call_id,omitempty"`
	Source  string  `json:"source,omitempty"`
	Summary bool    `json:"summary,omitempty"`
	Images  []Image `json:"images,omitempty"`
}

func historyJSON(id string, head int, nodes []Node) string {
	messages := make([]historyExport, len(nodes))
	for i, node := range nodes {
		m := node.Message
		messages[i] = historyExport{node.ID, node.Parent, m.Role, m.Text, nil, m.CallID, m.Source, node.Summary, m.Images}
		for _, call := range m.Calls {
			function := map[string]string{"name": call.Name, "arguments": string(call.Args)}
			messages[i].Calls = append(messages[i].Calls, map[string]any{"id": call.ID, "type": "function", "function": function})
		}
	}
	return visibleText(string(encodeJSON(map[string]any{"id": id, "head": head, "messages": messages}))) + "\n"
}
