// Reading .env. Its errors never quote a line, which may hold a secret.

package main

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strings"
)

func envReadFile(c *Config, file map[string]any) error {
	path := c.Path(".env")
	if info, err := os.Stat(path); errors.Is(err, fs.ErrNotExist) || err == nil && info.IsDir() { // a virtualenv often has this name
		return nil
	}
	if err := envCheckLink(c, file, path); err != nil {
		return err
	}
	text, err := readText(path, maxConfigBytes)
	if err != nil {
		return err
	}
	for rest := text; rest != ""; {
		next, err := envReadSetting(c, rest)
		if err != nil {
			return fmt.Errorf("%s: line %d: %w", path, 1+strings.Count(text[:len(text)-len(rest)], "\n"), err)
		}
		rest = next
	}
	return nil
}

// envCheckLink refuses a link to where the model can write; a plain file in the agent's folder is out of its reach.
// The workspace is found without .env, which could otherwise clear itself by naming another.
func envCheckLink(c *Config, file map[string]any, path string) error {
	if !isLink(path) {
		return nil
	}
	configured, _ := file["workspace"].(string)
	dir, err := envExpand(c, configured, "workspace")
	if err != nil || dir != configured && strings.Contains(configured, ":-") {
		return fmt.Errorf("%s is a link, so \"workspace\" may use only variables of the real environment, without defaults", path)
	}
	w := Workspace{AgentDir: realPath(c.Dir), Dir: realPath(c.Path(cmp.Or(c.Flags.Get("workspace"), dir, c.Workspace)))}
	if w.Exposed(path) {
		return fmt.Errorf("%s leads into the workspace, where the model can write; make it a file of its own", path)
	}
	return nil
}

var (
	envAssignment = pattern(`^[ \t]*(?:export[ \t]+)?([A-Za-z_][\w.-]*)[ \t]*=`)
	envQuoted     = pattern(`^[ \t]*(?:'([^']*)'|"((?s:[^"\\]|\\.)*)")[ \t]*(?:#.*)?(?:\n|$)`)
	envComment    = pattern(`[ \t]#.*`)
)

// envReadSetting takes a blank line, a comment or a setting off the start of text.
func envReadSetting(c *Config, text string) (rest string, err error) {
	line := text[:lineEnd(text)]
	if trimmed := strings.TrimSpace(line); trimmed == "" || trimmed[0] == '#' {
		return text[len(line):], nil
	}
	match := envAssignment().FindStringSubmatch(line)
	if match == nil {
		return "", errors.New("expected NAME=value")
	}
	name := match[1]
	if c.Env[name], rest, err = envReadValue(c, name, text[len(match[0]):]); err == nil {
		envHideSecret(c, c.Env[name], name)
	}
	return rest, err
}

func envReadValue(c *Config, name, text string) (value, rest string, err error) {
	line := text[:lineEnd(text)]
	value = strings.TrimSpace(envComment().ReplaceAllString(line, ""))
	if strings.IndexAny(value, "“”‘’") == 0 {
		return "", "", fmt.Errorf("the value of %s is in curly quotes; use straight ones", name)
	} else if strings.IndexAny(value, `"'`) != 0 {
		value, err = envExpand(c, value, name)
		return value, text[len(line):], err
	}
	match := envQuoted().FindStringSubmatch(text)
	if match == nil {
		return "", "", fmt.Errorf("the value of %s has no closing quote, or text after it", name)
	} else if value[0] == '\'' {
		return match[1], text[len(match[0]):], nil
	}
	value, err = envExpand(c, strings.NewReplacer(`\n`, "\n", `\"`, `"`, `\\`, `\`).Replace(match[2]), name)
	return value, text[len(match[0]):], err
}
