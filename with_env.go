// The env add-on: variables from .env, ${VAR} in the config's strings, and LLM_BASE_URL.
// The process's own environment is never changed, so no child inherits what .env holds.

package main

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

func init() {
	register(Addon{Name: "env", Order: -100, Load: envLoad, Configure: envConfigure, Setup: envWarnOfProxy, Doctor: envDoctor})
}

func envLoad(c *Config, file map[string]any) error {
	if err := envReadFile(c, file); err != nil {
		return err
	}
	if _, err := envExpandAll(c, file, ""); err != nil {
		return fmt.Errorf("%s: %w", c.File, err)
	}
	// As an earlier --url it loses to a real one, and the config's key does not follow it either.
	if address := c.Getenv("LLM_BASE_URL"); address != "" {
		c.Flags["url"] = append([]string{address}, c.Flags["url"]...)
	}
	return nil
}

// envConfigure leaves the flags as they were typed: only a real --url overrules a model's own address.
func envConfigure(c *Config) error {
	if c.Getenv("LLM_BASE_URL") != "" {
		c.Flags["url"] = c.Flags["url"][1:]
	}
	return nil
}

// envExpandAll fills in every string below value, which stands at key in the config.
func envExpandAll(c *Config, value any, key string) (_ any, err error) {
	switch value := value.(type) {
	case string:
		return envExpand(c, value, key)
	case []any:
		for i := 0; i < len(value) && err == nil; i++ {
			value[i], err = envExpandAll(c, value[i], fmt.Sprintf("%s[%d]", key, i))
		}
	case map[string]any:
		for _, name := range slices.Sorted(maps.Keys(value)) {
			if value[name], err = envExpandAll(c, value[name], strings.TrimPrefix(key+"."+name, ".")); err != nil {
				break
			}
		}
	}
	return value, err
}

// The env: prefix is how editors spell it in the server lists that people paste.
var envReference = pattern(`\$?\$\{(?:(?:env:)?([A-Za-z_]\w*)(:-[^{}]*)?\})?`)

// envExpand fills in one string. What a variable holds is not searched for further references.
func envExpand(c *Config, text, key string) (expanded string, err error) {
	if !strings.Contains(text, "${") {
		return text, nil
	}
	expanded = envReference().ReplaceAllStringFunc(text, func(reference string) string {
		if strings.HasPrefix(reference, "$$") {
			return reference[1:]
		}
		match := envReference().FindStringSubmatch(reference)
		name, preset, value := match[1], match[2], c.Getenv(match[1])
		if name == "" {
			err = cmp.Or(err, fmt.Errorf("%q has a ${ that is neither ${NAME} nor ${NAME:-default}; to keep it as text, write $${", key))
		} else if value == "" && preset == "" {
			err = cmp.Or(err, fmt.Errorf("%q uses ${%s}, which is not set or is empty. Set it in the environment or in .env, "+
				"give a default as ${%[2]s:-default}, or keep it as text with $${%[2]s}", key, name))
		}
		envHideSecret(c, value, name, key)
		return cmp.Or(value, strings.TrimPrefix(preset, ":-"))
	})
	return expanded, err
}

var (
	envSecretName  = pattern(`(?i)(key|token|secret|pass|passwd|password|passphrase|credential|auth|authorization|cookie|webhook|(\b|_)pat)s?([_-]|$)`)
	envLongWord    = pattern(`[A-Za-z0-9]{16,}`)
	envURLPassword = pattern(`://[^/@:\s]*:([^@\s]+)@`)
)

// envHideSecret has a value redacted if one of its names, or its look, says that it is a secret.
// Redacting every value would take model names, addresses and folders out of prompts and errors.
func envHideSecret(c *Config, value string, names ...string) {
	if len(value) < minSecretBytes {
		return
	}
	if filepath.IsAbs(value) {
		if _, err := os.Stat(value); err == nil {
			return
		}
	}
	if match := envURLPassword().FindStringSubmatch(value); match != nil {
		c.Secrets.Add(match[1])
	}
	for _, word := range envLongWord().FindAllString(value, -1) {
		if strings.ContainsAny(word, "0123456789") {
			c.Secrets.Add(value, word)
		}
	}
	if slices.ContainsFunc(names, envSecretName().MatchString) {
		c.Secrets.Add(value)
	}
}

// envWarnOfProxy exists because net/http reads the real environment only.
func envWarnOfProxy(a *Agent) error {
	for _, name := range []string{"HTTPS_PROXY", "HTTP_PROXY", "https_proxy", "http_proxy"} {
		if a.Config.Env[name] != "" && os.Getenv(name) == "" {
			a.Warn("%s in .env has no effect: set it in the real environment", name)
		}
	}
	return nil
}

func envDoctor(_ context.Context, a *Agent) (findings []Finding) {
	if names := slices.Sorted(maps.Keys(a.Config.Env)); names != nil {
		findings = append(findings, Finding{Topic: "env", Text: a.T(".env sets %s", oneLine(strings.Join(names, ", "), 400))})
	}
	if a.Config.Getenv("LLM_BASE_URL") != "" && !a.Config.Flags.Has("url") {
		findings = append(findings, Finding{Topic: "env", Text: a.T("LLM_BASE_URL takes the place of llm.base_url")})
	}
	return findings
}
