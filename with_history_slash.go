// The history's commands in the REPL.

package main

import (
	"cmp"
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
)

func historySlashCommands() []SlashCommand {
	return []SlashCommand{
		{"tree", "", "show every branch, with the messages' numbers", historyTreeSlash},
		{"fork", "#N", "go on from that message, on a new branch", historyNumberedSlash((*Session).Fork)},
		{"switch", "#N", "go to the end of that message's branch", historyNumberedSlash((*Session).Switch)},
		{"undo", "", "take back your last message", historyUndoSlash},
		{"retry", "", "send your last message again", func(ctx context.Context, c *Console, _ string) error { return historyAskAgain(ctx, c, "") }},
		{"edit", "[#N] TEXT", "send this in place of your last message, or reword message N", historyEditSlash},
		{"insert", "#N TEXT", "add a message of yours after that one", historyInsertSlash},
		{"remove", "#N", "take a message out", historyNumberedSlash((*Session).Remove)},
		{"move", "#N #M", "move N, and all that follows it, below M", historyMoveSlash},
		{"compact", "", "summarise now", historyCompactSlash},
		{"save", "[NAME]", "keep a copy as a session, or as NAME.md or NAME.json", historySaveSlash},
		{"sessions", "", "list the sessions", func(_ context.Context, c *Console, _ string) error { return historyList(c.Session.Agent, c.Out, false) }},
		{"resume", "[ID]", "change to that session, or the latest other", historyResumeSlash},
	}
}

func historyTreeSlash(_ context.Context, c *Console, _ string) error {
	_, err := io.WriteString(c.Out, cmp.Or(historyOutline(c.Session.History), c.Session.Agent.T("No messages yet.")+"\n"))
	return err
}

// historyNumber reads the message number at the start of a command's argument.
func historyNumber(c *Console, arg string) (id int, rest string, err error) {
	word, rest, _ := strings.Cut(arg, " ")
	if id, err = strconv.Atoi(strings.TrimPrefix(word, "#")); err != nil {
		return 0, "", errors.New(c.Session.Agent.T("Give a message's number, such as #3; /tree shows them."))
	}
	return id, strings.TrimSpace(rest), nil
}

func historyNumberedSlash(edit func(*Session, int) error) func(context.Context, *Console, string) error {
	return func(_ context.Context, c *Console, arg string) error {
		id, rest, err := historyNumber(c, arg)
		if err != nil {
			return err
		} else if rest != "" {
			return errors.New(c.Session.Agent.T("Give one number, and nothing after it."))
		}
		return historySayHead(c, edit(c.Session, id))
	}
}

// historySayHead says where the conversation goes on after an edit, unless that failed.
func historySayHead(c *Console, err error) error {
	if err != nil {
		return err
	}
	if path := c.Session.History.Path(); len(path) > 0 {
		c.Say("Going on from %s", historyLine(path[len(path)-1]))
	} else {
		c.Say("Going on from the start.")
	}
	return nil
}

func historyUndoSlash(_ context.Context, c *Console, _ string) error {
	undone, err := c.Session.Undo()
	if err == nil {
		c.Say("Took back: %s\nWhat its actions did to files and memory stays.", oneLine(undone.Text, 100))
	}
	return err
}

// historyAskAgain starts a branch beside the user's last message, with new text if there is any.
func historyAskAgain(ctx context.Context, c *Console, text string) error {
	input, err := c.Session.Undo()
	if err != nil {
		return err
	}
	input.Text = cmp.Or(text, input.Text)
	c.Session.AskWith(ctx, input) // a turn that fails says so itself
	return input.check()
}

func historyEditSlash(ctx context.Context, c *Console, arg string) error {
	id, text, err := historyNumber(c, arg)
	switch numbered := err == nil && strings.HasPrefix(arg, "#"); {
	case arg == "" || numbered && text == "":
		return errors.New(c.Session.Agent.T("Give the new text: /edit TEXT, or /edit #3 TEXT."))
	case numbered:
		return historySayHead(c, c.Session.Update(id, text))
	}
	return historyAskAgain(ctx, c, arg)
}

func historyInsertSlash(_ context.Context, c *Console, arg string) error {
	id, text, err := historyNumber(c, arg)
	if err == nil {
		_, err = c.Session.Insert(id, Message{Role: RoleUser, Text: text})
	}
	return historySayHead(c, err)
}

func historyMoveSlash(ctx context.Context, c *Console, arg string) error {
	id, rest, err := historyNumber(c, arg)
	if err != nil {
		return err
	}
	return historyNumberedSlash(func(s *Session, parent int) error { return s.Reparent(id, parent) })(ctx, c, rest)
}

func historyCompactSlash(ctx context.Context, c *Console, _ string) error {
	before := len(c.Session.History.Context())
	if c.Session.Compact(ctx) {
		c.Say("Summarised: the model now sees %d messages in place of %d.", len(c.Session.History.Context()), before)
	} else {
		c.Say("Nothing was summarised.")
	}
	return nil
}

func historySaveSlash(_ context.Context, c *Console, name string) error {
	s := c.Session
	if s.History.Nodes() == nil {
		return errors.New(s.Agent.T("No messages yet."))
	}
	var err error
	switch kind := strings.ToLower(filepath.Ext(name)); {
	case name == "" || name == s.ID:
		name, err = s.ID, s.History.Sync()
	case kind == ".md":
		err = historyWriteNew(s.Agent.Config.Path(name), historyMarkdown(s.History.Path()))
	case kind == ".json":
		err = historyWriteNew(s.Agent.Config.Path(name), historyJSON(s.ID, s.History.Head(), s.History.Path()))
	default:
		err = s.SaveAs(name)
	}
	if err == nil {
		c.Say("Saved as %s.", name)
	}
	return err
}

func historyWriteNew(path, text string) error {
	f, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return diskError(err)
	}
	_, err = f.WriteString(text)
	return diskError(errors.Join(err, f.Close()))
}

// SaveAs copies the session as it stands, with all its branches, to a new id.
func (s *Session) SaveAs(id string) error {
	entries, err := s.Store.Read(s.ID)
	if err != nil {
		return err
	}
	journal, existing, err := s.Store.Open(id)
	if err != nil {
		return err
	}
	if len(existing) > 0 {
		err = errors.New(s.Agent.T("There is already a session %s; choose another name.", id))
	}
	for i := 0; i < len(entries) && err == nil; i++ {
		err = journal.Append(entries[i])
	}
	return errors.Join(err, journal.Sync(), journal.Close())
}

func historyResumeSlash(ctx context.Context, c *Console, id string) error {
	old := c.Session
	list, err := old.Store.List()
	if err != nil {
		return err
	}
	i := slices.IndexFunc(list, func(s SessionInfo) bool {
		return s.ID == id || id == "" && s.ID != old.ID && !strings.Contains(s.ID, "+")
	})
	if i < 0 {
		return errors.New(old.Agent.T("There is no such session to resume; /sessions lists them."))
	}
	if options := old.SessionOptions; list[i].ID != old.ID {
		options.ID = list[i].ID
		s, err := old.Agent.Open(ctx, options)
		if err != nil {
			return err
		}
		c.Session = s
		if err := old.Close(); err != nil {
			return err
		}
	}
	c.Say("Now in session %s.", c.Session.ID)
	return historySayHead(c, nil)
}
