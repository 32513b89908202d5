// User data: a folder about the user that all of their agents share. Its profile is in every prompt,
// and the model reaches the rest through two tools.

package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
)

const (
	userdataProfile         = "profile.md"
	userdataMaxProfileBytes = 16 << 10 // every request carries it
	userdataMaxBytes        = 1 << 20
	userdataFileRule        = "profile.md, bio.md or data/NAME.json"

	userdataOffer = "The user has no profile yet. After your first answer, offer once to build one. If they agree, ask their name, " +
		"work, language and how they like their answers, and save that as profile.md with user_data_write."
)

type userdataConfig struct {
	Enabled bool   `json:"enabled"`
	Dir     string `json:"dir"`
	Learn   bool   `json:"learn"`
}

func init() {
	register(Addon{
		Name:   "userdata",
		Config: map[string]any{"user_data": userdataConfig{}, "memory.accompany": userdataCompany{}},
		Setup:  userdataSetup, Doctor: userdataDoctor,
	})
}

// A userdataFolder is an absolute path.
type userdataFolder string

func userdataConfigOf(c *Config) (userdataConfig, userdataFolder) {
	config := userdataConfig{Learn: true}
	c.Section("user_data", &config)
	return config, userdataFolder(c.Path(cmp.Or(config.Dir, "~/.config/satchel/user")))
}

func userdataSetup(a *Agent) error {
	var company userdataCompany
	if a.Config.Section("memory.accompany", &company) && a.Memory != nil {
		a.AddHooks(Hooks{Message: company.accompany})
	}
	config, folder := userdataConfigOf(a.Config)
	if !config.Enabled {
		return nil
	} else if a.Workspace.Exposed(string(folder)) {
		return UsageError{fmt.Errorf("%s: user_data.dir: the model can write to %s; choose a folder outside the workspace", a.Config.File, folder)}
	}
	write := NewTool("user_data_write", "Replace a file about the user, when they ask for that.", folder.writeTool)
	write.AlwaysAsk = true // what it writes steers every agent of this user
	a.AddTool(NewTool("user_data", "Read a file about the user: bio.md, or JSON under data/. Without a path, list the files.", folder.readTool), write)
	a.Prompt.Set("profile", folder.section)
	a.AddHooks(Hooks{SessionStart: folder.start, TurnEnd: folder.markOffered})
	if config.Learn && a.Memory != nil {
		a.AddHooks(Hooks{TurnEnd: userdataListen, SessionEnd: userdataLearn})
	}
	return nil
}

// A userdataState is kept for each session.
type userdataState struct {
	offer bool   // it opened with no profile, and none had been offered
	said  string // the end of what the user has said since it was opened
}

func (folder userdataFolder) start(_ context.Context, s *Session) error {
	if _, err := folder.read(s.Agent, userdataProfile); err == nil {
		return nil
	} else if !errors.Is(err, fs.ErrNotExist) {
		return UsageError{err}
	}
	if _, err := os.Stat(folder.path(".offered")); err != nil && userdataFromPerson(s) {
		stateOf[userdataState](&s.State).offer = true
		s.Notice("You have no profile yet. Say \"build my profile\", or write %s.", folder.path(userdataProfile))
	}
	return nil
}

// section is rendered only when the prompt starts anew, so a change to the profile costs no cache.
func (folder userdataFolder) section(s *Session) string {
	switch profile, err := folder.read(s.Agent, userdataProfile); {
	case strings.TrimSpace(profile) != "":
		return "The user's profile:\n" + profile
	case err != nil && !errors.Is(err, fs.ErrNotExist):
		s.Notice("Your profile is left out: %v", err)
	case stateOf[userdataState](&s.State).offer:
		return userdataOffer
	}
	return ""
}

// markOffered keeps a user who wants no profile from being asked again. The offer counts once someone could answer it.
func (folder userdataFolder) markOffered(t *Turn) {
	if s := t.Session; t.Err == nil && s.Lingers && stateOf[userdataState](&s.State).offer {
		os.MkdirAll(string(folder), 0o700)
		os.WriteFile(folder.path(".offered"), nil, 0o600) // if this fails, the offer is only made again
	}
}

// userdataFromPerson is false for subagents, scheduled jobs and the like.
func userdataFromPerson(s *Session) bool {
	return s.Parent == nil && !s.Unattended && !strings.Contains(s.ID, "+")
}

func (folder userdataFolder) path(name string) string { return filepath.Join(string(folder), name) }

// userdataLimit returns how large a file may be, or 0 if the folder holds no file of such a name.
func userdataLimit(name string) int64 {
	switch {
	case name == userdataProfile:
		return userdataMaxProfileBytes
	case name == "bio.md", strings.HasPrefix(name, "data/") && strings.HasSuffix(name, ".json") && !containsAny(name, "/.", `\`, ":"):
		return userdataMaxBytes
	}
	return 0
}

// locate checks a name that may have come from the model.
func (folder userdataFolder) locate(a *Agent, name string) (string, error) {
	if userdataLimit(name) == 0 {
		return "", fmt.Errorf("the path must be %s, not %q", userdataFileRule, name)
	} else if a.Workspace.Exposed(folder.path(name)) {
		return "", fmt.Errorf("%s leads into the workspace, where code can change it; move it out", folder.path(name))
	}
	return realPath(folder.path(name)), nil
}

func (folder userdataFolder) read(a *Agent, name string) (string, error) {
	path, err := folder.locate(a, name)
	if err != nil {
		return "", err
	}
	return readText(path, userdataLimit(name))
}

func (folder userdataFolder) list() (names []string) {
	fs.WalkDir(os.DirFS(folder.path(".")), ".", func(name string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() && userdataLimit(name) > 0 {
			names = append(names, name)
		}
		return nil
	})
	return names
}

func (folder userdataFolder) readTool(_ context.Context, s *Session, args struct {
	Path string `json:"path,omitempty"`
}) (string, error) {
	listing := func() string { return "Files: " + cmp.Or(strings.Join(folder.list(), ", "), "none") }
	if args.Path == "" {
		return listing(), nil
	}
	text, err := folder.read(s.Agent, args.Path)
	if errors.Is(err, fs.ErrNotExist) {
		err = fmt.Errorf("there is no %s. %s", args.Path, listing())
	}
	return text, err
}

func (folder userdataFolder) writeTool(_ context.Context, s *Session, args struct {
	Path    string `json:"path" help:"profile.md, bio.md or data/NAME.json"`
	Content string `json:"content"`
}) (string, error) {
	path, err := folder.locate(s.Agent, args.Path)
	if err != nil {
		return "", err
	}
	content := s.Agent.Secrets.Redact(args.Content)
	if limit := userdataLimit(args.Path); int64(len(content)) > limit {
		return "", fmt.Errorf("%s may hold %s at most", args.Path, byteCount(limit))
	}
	if err := decodeJSON(content, new(any)); err != nil && strings.HasSuffix(args.Path, ".json") {
		return "", fmt.Errorf("the content is not JSON: %w", err)
	}
	return "saved " + args.Path, folder.replace(path, []byte(content))
}

// replace keeps the old content as NAME.bak: an approval shows what is written, but not what is lost.
func (folder userdataFolder) replace(path string, content []byte) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return diskError(err)
	}
	lock, err := openLocked(folder.path(".lock"), true)
	if err != nil {
		return err
	}
	defer lock.Close()
	old, err := readFile(path, userdataMaxBytes)
	if err == nil {
		err = writeDurably(path+".bak", old)
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return writeDurably(path, content)
}

func userdataDoctor(_ context.Context, a *Agent) []Finding {
	config, folder := userdataConfigOf(a.Config)
	if !config.Enabled {
		return nil
	}
	names := folder.list()
	findings := []Finding{{Topic: "user data", Text: a.T("%d files in %s", len(names), folder)}}
	for _, name := range names {
		text, err := folder.read(a, name)
		if err == nil && strings.HasSuffix(name, ".json") {
			err = decodeJSON(text, new(any))
		}
		if err != nil {
			findings = append(findings, Finding{Topic: "user data", Text: err.Error(), Fix: a.T("mend %s", folder.path(name))})
		}
	}
	return findings
}
