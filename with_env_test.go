package main

import (
	"errors"
	"os"
	"path/filepath"
	"testing"
)

func TestEnvFileForms(t *testing.T) {
	t.Parallel()
	p := newProject(t).Write(".env", "\ufeff# comment\r\n\r\nT_PLAIN=a b  # note\r\nexport T_SPACED = x=y#z\n"+
		`T_SINGLE='${T_PLAIN} \n # kept'`+"\n"+`T_DOUBLE="${T_PLAIN}\n\"q\" C:\Users" # note`+"\n"+
		"T_LINES=\"one\ntwo\"\nT_EMPTY= # none\nT_TWICE=1\nT_TWICE=2\nPATH=/overruled\nT_DOLLAR=pa$$word")
	c, err := LoadConfig(p.Dir, nil)
	must(t, err)
	for name, want := range map[string]string{
		"T_PLAIN": "a b", "T_SPACED": "x=y#z", "T_SINGLE": `${T_PLAIN} \n # kept`, "T_DOUBLE": "a b\n\"q\" C:\\Users",
		"T_LINES": "one\ntwo", "T_EMPTY": "", "T_TWICE": "2", "PATH": os.Getenv("PATH"), "T_DOLLAR": "pa$$word",
	} {
		wantEqual(t, c.Getenv(name), want)
	}
	wantEqual(t, os.Getenv("T_PLAIN"), "")
}

func TestEnvMistakes(t *testing.T) {
	t.Parallel()
	for _, test := range [][3]string{
		{".env", "A=1\nhunter2\n", ".env: line 2: expected NAME=value"},
		{".env", "A='x\ny'\nB=\"hunter2\n", "line 3: the value of B has no closing quote"},
		{".env", "A=“hunter2”", "curly quotes"},
		{".env", "\xff\xfeA\x00", "UTF-16"},
		{"config.json", `{"runner": {"read": ["a", "${T_UNSET}"]}}`, `config.json: "runner.read[1]" uses ${T_UNSET}, which is not set`},
		{"config.json", `{"llm": {"api_key": "${hunter2"}}`, `"llm.api_key" has a ${ that is neither`},
	} {
		_, err := newProject(t).Write(test[0], test[1]).TryAgent()
		wantEqual(t, errors.As(err, new(UsageError)), true)
		wantHas(t, err, test[2])
		wantLacks(t, err, "hunter2")
	}
}

func TestEnvExpansion(t *testing.T) {
	t.Parallel()
	p := newProject(t).Write(".env", `T_A='say "${T_B}"'`)
	p.Write("config.json", `{"llm": {"model": "${T_A}|${env:T_A}|${T_B:-preset}|${T_B:-}|$${T_A}|$${1}|$T_A"}}`)
	wantEqual(t, p.Agent().Model.Model, `say "${T_B}"|say "${T_B}"|preset||${T_A}|${1}|$T_A`)
}

func TestEnvExample(t *testing.T) {
	t.Parallel()
	example, err := readText("references/examples/env.json", maxConfigBytes)
	must(t, err)
	p := newProject(t, "It is gateway-secret.")
	p.Write("config.json", example).Write(".env", "GATEWAY_URL="+p.Model.URL+"\nGATEWAY_KEY=gateway-secret\n")
	wantEqual(t, mustAsk(t, p.Session(), "hello"), "It is [redacted].")
	wantEqual(t, p.Model.Last().Header.Get("Authorization"), "Bearer gateway-secret")
	wantEqual(t, p.Model.Last().Model, "llama3")
}

func TestEnvRedactsSecretsOnly(t *testing.T) {
	t.Parallel()
	p := newProject(t)
	p.Write(".env", "T_TOKEN=by-its-name\nT_A=by-its-place\nT_B=ghp_a1b2c3d4e5f6g7h8i9\nT_DB=postgres://me:in-the-url@db/x\n"+
		"T_MODEL=Qwen2.5-Coder-32B-Instruct\nT_AUTHOR=somebody-else\nT_KEY_DIR='"+p.Dir+"'\n")
	p.Write("config.json", `{"llm": {"model": "${T_MODEL}", "params": {"client_secret": "${T_A}"}}}`)
	secrets, plain := p.Agent().Secrets, "Qwen2.5-Coder-32B-Instruct somebody-else "+p.Dir
	wantEqual(t, secrets.Redact("by-its-name by-its-place ghp_a1b2c3d4e5f6g7h8i9 in-the-url"), "[redacted] [redacted] [redacted] [redacted]")
	wantEqual(t, secrets.Redact(plain), plain)
}

func TestEnvBaseURLHoldsBackTheConfigsKey(t *testing.T) {
	t.Parallel()
	p, other := newProject(t, fakeRaw{Status: 401}), newFakeModel(t, "from the flag")
	p.Write("config.json", `{"llm": {"base_url": "https://llm.example/v1", "api_key": "${T_KEY}"}}`)
	p.Write(".env", "T_KEY=for-the-gateway\nLLM_BASE_URL="+p.Model.URL)
	s := p.Session()
	_, err := s.Ask(t.Context(), "hello")
	wantHas(t, err, "held back")
	wantEqual(t, p.Model.Last().Header.Get("Authorization"), "")
	wantEqual(t, s.Agent.Config.Flags.Has("url"), false)
	wantEqual(t, mustAsk(t, p.Session("--url", other.URL), "hello"), "from the flag")
}

func TestEnvThatTheModelCanWriteIsNotLoaded(t *testing.T) {
	t.Parallel()
	for config, want := range map[string]string{
		`{}`:                                  "leads into the workspace",
		`{"workspace": "${T_WS}"}`:            "only variables of the real environment",
		`{"workspace": "${T_WS:-elsewhere}"}`: "only variables of the real environment",
	} {
		p := newProject(t).Write("config.json", config).Write("workspace/vars", "T_WS=elsewhere")
		if err := os.Symlink("workspace/vars", filepath.Join(p.Dir, ".env")); err != nil {
			t.Skip(err)
		}
		_, err := LoadConfig(p.Dir, nil)
		wantHas(t, err, want)
	}
}

func TestEnvFolderAndProxy(t *testing.T) {
	t.Parallel()
	wantEqual(t, len(newProject(t).Write(".env/pyvenv.cfg", "home = /usr").Agent().Config.Env), 0)
	p := newProject(t).Write(".env", "https_proxy=http://127.0.0.1:1")
	if p.Agent(); os.Getenv("https_proxy") == "" {
		wantHas(t, p.Warnings(), "https_proxy in .env has no effect")
	}
}
