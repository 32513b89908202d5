// The pictures add-on: --attach and /attach send pictures with the next message.

package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"
)

// picturesMaxBytes is for one message. In base64 that still fits a line of the journal.
const picturesMaxBytes = 20 << 20

func init() {
	attach := []Flag{{"attach", "FILE", "send this picture with the first message; may be repeated"}}
	register(Addon{Name: "pictures", Commands: []Command{{Name: "", Flags: attach}, {Name: "run", Flags: attach}}, Setup: picturesSetup})
}

// A picturesTray holds the pictures that wait for a session's next message.
type picturesTray struct {
	images []Image
	names  []string
	bytes  int
}

func picturesSetup(a *Agent) error {
	var first picturesTray
	for _, path := range a.Config.Flags["attach"] {
		if err := first.add(a, path); err != nil {
			return UsageError{fmt.Errorf("--attach: %w", err)}
		}
	}
	var once sync.Once
	a.AddHooks(Hooks{TurnStart: picturesSend, BeforeModel: picturesCheckVision, SessionStart: func(_ context.Context, s *Session) error {
		once.Do(func() { *stateOf[picturesTray](&s.State), first = first, picturesTray{} })
		return nil
	}})
	a.Slash = append(a.Slash, SlashCommand{Name: "attach", Args: "[FILE|none]", Help: "send a picture with the next message", Run: picturesSlash})
	return nil
}

func (tray *picturesTray) add(a *Agent, name string) error {
	path := a.Config.Path(name)
	if a.Workspace.Exposed(path) && !a.Workspace.CanRead(path) {
		return fmt.Errorf("%s is a link that the model can change, and leads out of the workspace; name the file itself", name)
	}
	data, err := readFile(path, picturesMaxBytes)
	if err != nil {
		return err
	}
	image, isPicture := NewImage(data)
	if !isPicture {
		return fmt.Errorf("%s is not a PNG, JPEG, GIF or WebP picture. Convert it, or put it in the workspace for code to read", name)
	} else if tray.bytes+len(data) > picturesMaxBytes {
		return fmt.Errorf("with %s, this message's pictures are %w of %s", name, errTooLong, byteCount(picturesMaxBytes))
	}
	tray.images, tray.names, tray.bytes = append(tray.images, image), append(tray.names, name), tray.bytes+len(data)
	return nil
}

// picturesSend empties the tray even if the turn then fails: kept, the pictures would fail the next one too.
func picturesSend(_ context.Context, t *Turn) error {
	s, tray := t.Session, stateOf[picturesTray](&t.Session.State)
	if tray.images != nil && t.Input.Source == "" {
		t.Input.Images, *tray = slices.Concat(t.Input.Images, tray.images), picturesTray{}
	}
	if t.Input.Images != nil && s.Model.facts().blind { // they would be left out without a word
		return picturesRefusal(s)
	}
	return nil
}

func picturesRefusal(s *Session) error {
	return &LLMError{Cause: CauseImages, Message: s.Agent.T("The model %q cannot see pictures: choose one with vision.", s.Model.Model)}
}

// picturesCheckVision refuses on Ollama's behalf: it drops what a model cannot see, and answers all the same.
func picturesCheckVision(ctx context.Context, s *Session, request *Request) error {
	if !slices.ContainsFunc(request.Messages, func(m *Message) bool { return m.Images != nil }) {
		return nil
	}
	type sighted struct{ sync.Map } // the models that need not be asked about again
	models := stateOf[sighted](&s.Agent.State)
	if _, known := models.Load(s.Model); known {
		return nil
	}
	if abilities := picturesOllamaAbilities(ctx, s.Model); abilities != nil && !slices.Contains(abilities, "vision") {
		return picturesRefusal(s)
	} else if ctx.Err() == nil && s.Model.reached.Load() {
		models.Store(s.Model, true)
	}
	return nil
}

// picturesOllamaAbilities returns nil for any other server.
func picturesOllamaAbilities(ctx context.Context, m *Model) []string {
	var server struct{ Version string }
	var model struct{ Capabilities []string }
	if root, local := strings.CutSuffix(m.URL.Path, "/v1"); local && m.Probe != nil {
		if m.probe(ctx, root+"/api/version", &server); server.Version != "" {
			m.Query(ctx, root+"/api/show", &model, encodeJSON(map[string]string{"model": m.Model}))
		}
	}
	return model.Capabilities
}

func picturesSlash(_ context.Context, c *Console, arg string) error {
	return c.Session.Between(func() error {
		a, tray := c.Session.Agent, stateOf[picturesTray](&c.Session.State)
		if arg == "none" {
			*tray = picturesTray{}
		} else if arg != "" {
			err := tray.add(a, arg)
			if errors.Is(err, os.ErrNotExist) {
				err = tray.add(a, picturesUnquote(arg))
			}
			if err != nil {
				return err
			}
		}
		c.Say("With the next message: %s", cmp.Or(strings.Join(tray.names, ", "), a.T("no pictures")))
		return nil
	})
}

var picturesEscape = pattern(`\\([^\w\\])`)

// picturesUnquote reads a path as a terminal types it when a file is dropped there.
func picturesUnquote(path string) string {
	if last := len(path) - 1; last > 0 && path[0] == path[last] && (path[0] == '"' || path[0] == '\'') {
		return strings.ReplaceAll(path[1:last], `'\''`, "'")
	}
	return picturesEscape().ReplaceAllString(path, "$1")
}
