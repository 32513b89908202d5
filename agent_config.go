// config.json and the flags: reading and checking them.

package main

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"reflect"
	"strconv"
	"strings"
)

const maxConfigBytes = 1 << 20

// Config is config.json with the flags applied.
type Config struct {
	LLM       ModelConfig `json:"llm"`
	Workspace string      `json:"workspace"`
	Skills    struct {
		Paths []string `json:"paths"`
	} `json:"skills"`
	Memory struct {
		Enabled          bool `json:"enabled"`
		MaxShortTerm     int  `json:"max_short_term" min:"2"`
		SummaryThreshold int  `json:"summary_threshold" min:"1"`
	} `json:"memory"`
	MaxRounds       int          `json:"max_rounds" min:"1"`
	Runner          RunnerConfig `json:"runner"`
	Tools           []string     `json:"tools"`
	Approve         []string     `json:"approve"`
	ApprovalSeconds float64      `json:"approval_timeout_seconds" min:"0.001"`

	Dir     string            `json:"-"` // the agent's folder, where relative paths start
	File    string            `json:"-"` // it need not exist
	StandIn string            `json:"-"` // a scratch folder that takes the workspace's place; see Workspace.Original
	Flags   Flags             `json:"-"`
	Env     map[string]string `json:"-"` // variables that count where the real environment has none
	Secrets *Secrets          `json:"-"`
	Warn    func(string)      `json:"-"` // where Agent.Warn goes; stderr unless replaced

	file map[string]any
}

// coreFlags are those that LoadConfig applies.
func coreFlags() []Flag {
	return []Flag{
		{"url", "URL", "the model server's API address, such as http://localhost:11434/v1"},
		{"model", "NAME", "the model to use"},
		{"key", "KEY", "the API key; LLM_API_KEY keeps it out of the process list"},
		{"protocol", "P", "how the model asks for actions: inline or native"},
		{"config", "FILE", "read this instead of config.json"},
		{"workspace", "DIR", "the one folder that code may write"},
		{"read", "PATH", "let code read this too; may be repeated"},
		{"max-rounds", "N", "rounds of actions in a turn"},
	}
}

// defaultConfig is the config of an agent in dir before its file is read and the flags are applied.
func defaultConfig(dir string, flags Flags) (c *Config, err error) {
	c = &Config{
		LLM:       ModelConfig{BaseURL: "http://localhost:11434/v1", Model: "llama3", Protocol: "inline"},
		Workspace: "./workspace", MaxRounds: 5, ApprovalSeconds: 3600, Runner: RunnerConfig{TimeoutSeconds: 30, MemoryMB: 4096},
		Flags: Flags{}, Env: map[string]string{}, Secrets: new(Secrets), file: map[string]any{},
		Warn: func(text string) { fmt.Fprintln(os.Stderr, plainText(text)) },
	}
	c.Skills.Paths = []string{"./skills/"}
	c.Memory.Enabled, c.Memory.MaxShortTerm, c.Memory.SummaryThreshold = true, 20, 15
	maps.Copy(c.Flags, flags)
	c.Dir, err = filepath.Abs(dir)
	c.File = c.Path(cmp.Or(flags.Get("config"), "config.json"))
	return c, err
}

// LoadConfig reads the config of the agent in dir. Its errors are UsageErrors.
func LoadConfig(dir string, flags Flags) (*Config, error) {
	c, err := defaultConfig(dir, flags)
	if err != nil {
		return nil, err
	}
	for _, step := range []func() error{c.readFile, c.decodeFile, c.applyFlags, c.configureAddons} {
		if err := step(); err != nil {
			return nil, UsageError{errors.New(c.Secrets.Redact(err.Error()))}
		}
	}
	return c, nil
}

func (c *Config) readFile() error {
	text, err := readText(c.File, maxConfigBytes)
	if err != nil && (c.Flags.Has("config") || !errors.Is(err, fs.ErrNotExist)) {
		return err
	}
	if strings.TrimSpace(text) == "" {
		text = "{}"
	}
	var file any
	if err := decodeJSON(text, &file); err != nil {
		return fmt.Errorf("%s: %w (JSON has no comments or trailing commas, and needs double quotes)", c.File, err)
	}
	var isObject bool
	if c.file, isObject = file.(map[string]any); !isObject {
		return fmt.Errorf("%s: it must be a JSON object", c.File)
	}
	if key := repeatedKey(text); key != nil {
		return fmt.Errorf("%s: the key %q is there twice, and only the last would count; join the two", c.File, key)
	}
	for _, addon := range addons {
		if addon.Load != nil {
			if err := addon.Load(c, c.file); err != nil {
				return err
			}
		}
	}
	return nil
}

func (c *Config) decodeFile() error {
	if len(c.file) == 0 {
		return nil
	}
	schema := configSchema(c.file)
	err := schema.Check(c.file)
	if err == nil {
		err = json.Unmarshal(encodeJSON(schema.fill(c.file)), c)
	} else if strings.HasPrefix(err.Error(), "unknown key") {
		err = fmt.Errorf("%w. If it belongs to an add-on, that add-on is not in this build", err)
	}
	if err != nil {
		return fmt.Errorf("%s: %w", c.File, err)
	}
	return nil
}

// repeatedKey finds a key that a valid JSON object has twice, as it may once an example is pasted in.
func repeatedKey(object string) (key any) {
	decoder, seen := json.NewDecoder(strings.NewReader(object)), map[any]bool{}
	for decoder.Token(); decoder.More(); seen[key] = true {
		if key, _ = decoder.Token(); seen[key] {
			return key
		}
		decoder.Decode(new(json.RawMessage))
	}
	return nil
}

// configSchema describes the config file. To keep start-up short, only the add-on keys in used are
// described in full; nil means all.
func configSchema(used map[string]any) Schema {
	schema := schemaOf(reflect.TypeFor[Config](), false)
	for _, addon := range addons {
		for key, example := range addon.Config {
			parent, names := schema, strings.Split(key, ".")
			for _, name := range names[:len(names)-1] {
				if parent.properties()[name] == nil {
					parent.properties()[name] = map[string]any(schemaOf(reflect.TypeFor[struct{}](), false))
				}
				parent = parent.property(name)
			}
			section := Schema{}
			if used == nil || used[names[0]] != nil {
				section = schemaOf(reflect.TypeOf(example), false)
			}
			parent.properties()[names[len(names)-1]] = map[string]any(section)
		}
	}
	return schema
}

// Section decodes an add-on's key over the defaults in v, and reports whether the file has it.
func (c *Config) Section(key string, v any) bool {
	var value any = c.file
	for name := range strings.SplitSeq(key, ".") {
		object, _ := value.(map[string]any)
		value = object[name]
	}
	return value != nil && json.Unmarshal(encodeJSON(value), v) == nil // its type was checked on loading
}

// Path resolves a path from the config or a flag.
func (c *Config) Path(path string) string { return absolutePath(c.Dir, path) }

// Getenv looks a variable up.
func (c *Config) Getenv(name string) string { return cmp.Or(os.Getenv(name), c.Env[name]) }

// SecretEnvironment returns NAME=value for each of names that is set, and has the values redacted from now on.
func (c *Config) SecretEnvironment(names []string) (env []string) {
	for _, name := range names {
		if value := c.Getenv(name); value != "" {
			c.Secrets.Add(value)
			env = append(env, name+"="+value)
		}
	}
	return env
}

func (c *Config) applyFlags() (err error) {
	f, configured := c.Flags, c.LLM.BaseURL
	c.LLM.BaseURL, c.LLM.Model = cmp.Or(f.Get("url"), configured), cmp.Or(f.Get("model"), c.LLM.Model)
	c.Workspace, c.Runner.Read = cmp.Or(f.Get("workspace"), c.Workspace), append(c.Runner.Read, f["read"]...)
	c.chooseKey(configured)
	if c.LLM.Protocol = cmp.Or(f.Get("protocol"), c.LLM.Protocol); c.LLM.Protocol != "inline" && c.LLM.Protocol != "native" {
		return fmt.Errorf("--protocol is inline or native, not %q", c.LLM.Protocol)
	}
	if f.Has("max-rounds") {
		if c.MaxRounds, err = strconv.Atoi(f.Get("max-rounds")); err != nil || c.MaxRounds < 1 {
			return fmt.Errorf("--max-rounds is a whole number from 1 up, not %q", f.Get("max-rounds"))
		}
	}
	return nil
}

func (c *Config) configureAddons() error {
	for _, addon := range addons {
		if addon.Configure != nil {
			if err := addon.Configure(c); err != nil {
				return err
			}
		}
	}
	return nil
}
