package main

import (
	"errors"
	"io"
	"slices"
	"strings"
	"testing"
)

// modelsProject has the example config, with a scripted server for each of its two addresses.
func modelsProject(t *testing.T) (p *project, gateway *fakeModel) {
	example, err := readText("references/examples/models.json", maxConfigBytes)
	must(t, err)
	p, gateway = newProject(t), newFakeModel(t)
	p.Write("config.json", strings.NewReplacer(
		`"http://localhost:11434/v1"`, `"`+p.Model.URL+`", "api_key": "general-key", "headers": {"X-Team": "a"}, "params": {"seed": 1}`,
		"https://llm.example/v1", gateway.URL, `"fallback": "hosted"`, `"fallback": "exact"`).Replace(example))
	return p, gateway
}

func TestModelsTagsAndSlash(t *testing.T) {
	t.Parallel()
	p, gateway := modelsProject(t)
	p.Env = []string{"LLM_API_KEY=from-the-environment", "GROQ_API_KEY="}
	gateway.Add("first")
	p.Model.Add("second", "third")
	result := p.Run("one\n/model\n/model hosted\n/model exact\ntwo\n/model mistral:7b\nthree\n", "--model", "gateway")
	wantHas(t, result.Stdout, "Model: large at "+gateway.URL, "  exact: qwen3:8b", "third")
	wantHas(t, result.Stderr, `model "hosted": set GROQ_API_KEY`)

	wantEqual(t, gateway.Last().Header.Get("Authorization")+gateway.Last().Header.Get("X-Team"), "Bearer gateway-key")
	wantLacks(t, gateway.Last().Raw, "seed")
	exact, plain := p.Model.Requests()[0], p.Model.Last()
	wantEqual(t, exact.Header.Get("Authorization")+exact.Header.Get("X-Team"), "Bearer from-the-environmenta")
	wantHas(t, exact.Raw, `"model":"qwen3:8b"`, `"seed":1`, `"temperature":0`, "first")
	wantEqual(t, plain.Model, "mistral:7b")
	wantLacks(t, plain.Raw, "temperature")
}

func TestModelsKeysStayWithTheirEndpoints(t *testing.T) {
	t.Parallel()
	p, other := newProject(t), newFakeModel(t)
	p.Write("config.json", `{"llm": {"base_url": "`+p.Model.URL+`", "api_key": "general"}, "models": {
		"keyless": {"base_url": "https://a.example/v1", "model": "m"},
		"own": {"base_url": "https://a.example/v1", "model": "m", "api_key": "own", "headers": {"X-Key": "h"}},
		"beside": {"model": "m", "api_key": "beside"},
		"short": {"model": "groq:m", "api_key": "short"}}}`)
	for _, test := range []struct{ flags, then, want string }{
		{"--model keyless", "", "https://a.example/v1 m  0"},
		{"--model own", "", "https://a.example/v1 m own 1"},
		{"--model beside", "", p.Model.URL + " m beside 0"},
		{"--model short", "", "https://api.groq.com/openai/v1 m short 0"},
		{"--model own --key flag", "", "https://a.example/v1 m flag 1"},
		{"--model own --key flag", "m", p.Model.URL + " m  0"},
		{"--key flag", "keyless", "https://a.example/v1 m  0"},
		{"--url " + other.URL, "own", "https://a.example/v1 m own 1"},
		{"--url " + other.URL + " --model own", "", other.URL + " m general 0"},
		{"--url " + other.URL + " --model beside", "", other.URL + " m general 0"},
		{"--url " + other.URL + " --model short", "", other.URL + " m general 0"},
		{"--url " + other.URL + " --model groq:m", "", other.URL + " groq:m general 0"},
	} {
		a := p.Agent(strings.Fields(test.flags)...)
		m, err := a.Model, error(nil)
		if test.then != "" {
			m, err = a.ModelNamed(test.then)
			must(t, err)
		}
		wantEqual(t, test.flags+": "+a.T("%s %s %s %d", m.Address(), m.Model, m.APIKey, len(m.Headers)), test.flags+": "+test.want)
	}
}

func TestModelsShorthand(t *testing.T) {
	t.Parallel()
	p := newProject(t).Write("config.json", `{"llm": {"base_url": "https://a.example/v1", "api_key": "general", "model": "ollama:llama3:8b", "context_tokens": 999}}`)
	a := p.Agent()
	wantEqual(t, a.T("%s|%s|%d", a.Model.Origin(), a.Model.APIKey, a.Model.ContextTokens(t.Context())), "http://localhost:11434/v1 llama3:8b||999")
	for _, name := range []string{"llama3:8b", "mistral:7b", "mistral:latest", "mistral:v0.3", "mistral:mine", "deepseek:q4_K_M", "gemini:fp16", "openai:", "hf.co/a/b:Q4"} {
		m, err := a.ModelNamed(name)
		must(t, err)
		wantEqual(t, m.Origin(), "https://a.example/v1 "+name)
	}
	for name, want := range map[string]string{
		"mistral:codestral-latest": "api.mistral.ai codestral-latest", "openai:o3": "api.openai.com o3", "anthropic:claude-x": "api.anthropic.com claude-x",
		"openrouter:01-ai/yi:free": "openrouter.ai 01-ai/yi:free", "gemini:gemini-3": "generativelanguage.googleapis.com gemini-3",
	} {
		provider := modelsProviderOf(name)
		a.Config.Env[provider.keyVariable] = "key of " + name
		m, err := a.ModelNamed(name)
		must(t, err)
		wantEqual(t, m.URL.Host+" "+m.Model, want)
		wantEqual(t, m.APIKey, a.Config.Getenv(provider.keyVariable))
		built := slices.ContainsFunc(addons, func(a Addon) bool { return a.Backends[provider.backend] != nil })
		wantEqual(t, m.ModelConfig.Backend != "", built)
	}
}

func TestModelsFallBackForOneTurn(t *testing.T) {
	t.Parallel()
	p, gateway := modelsProject(t)
	busy, channel := fakeRaw{Status: 503}, new(fakeChannel)
	p.Model.Add(busy, busy, busy, busy, "home again")
	gateway.Add("[MEMORY LIST]", "from the gateway")
	s := openTestSession(t, p.Agent(), SessionOptions{Route: Route{Channel: channel}})
	wantEqual(t, mustAsk(t, s, "one"), "from the gateway")
	wantHas(t, channel.Seen(EventNotice), "HTTP 503", "Going on with gateway")
	wantEqual(t, mustAsk(t, s, "two"), "home again")

	// The last tag has no fallback of its own, and does not borrow llm's.
	p.Model.Add(fakeRaw{Status: 401}, fakeRaw{Status: 401, Body: "the last word"})
	gateway.Add(fakeRaw{Status: 402})
	_, err := s.Ask(t.Context(), "three")
	wantHas(t, err, "the last word")
	wantEqual(t, len(gateway.Requests()), 3)
}

func TestModelsFallbackCircleEnds(t *testing.T) {
	t.Parallel()
	p := newProject(t, fakeRaw{Status: 401}, fakeRaw{Status: 401})
	p.Write("config.json", `{"llm": {"model": "a"}, "models": {"a": {"model": "x", "fallback": "b"}, "b": {"model": "y", "fallback": "a"}}}`)
	_, err := p.Session().Ask(t.Context(), "hello")
	wantHas(t, err, "HTTP 401")
	wantEqual(t, p.Model.Last().Model, "y")
}

func TestModelsMistakes(t *testing.T) {
	t.Parallel()
	for config, want := range map[string]string{
		`{"llm": {"fallback": "bgi"}, "models": {"big": {"model": "m"}}}`: `"llm.fallback" is "bgi", which is none of the tags in "models": ["big"]`,
		`{"models": {"big": {}}}`:           `"models.big" needs a "model"`,
		`{"models": {"big": {"modle": 1}}}`: `the nearest valid one is "models.big.model"`,
	} {
		_, err := newProject(t).Write("config.json", config).TryAgent()
		wantEqual(t, errors.As(err, new(UsageError)), true)
		wantHas(t, err, "config.json", want)
	}
}

func TestModelsDoctorListsEveryAddress(t *testing.T) {
	t.Parallel()
	p, gateway := modelsProject(t)
	a := p.Agent()
	a.Config.Env["GROQ_API_KEY"] = "key"
	wantHas(t, modelsDoctor(t.Context(), a), "["+gateway.URL+"]", "[https://api.groq.com/openai/v1]")
}

func TestModelsSwitchHoldsForLaterSessions(t *testing.T) {
	t.Parallel()
	p, _ := modelsProject(t)
	s := p.Session()
	must(t, stateOf[modelsSet](&s.Agent.State).slash(t.Context(), &Console{s, io.Discard}, "gateway"))
	wantEqual(t, openTestSession(t, s.Agent, SessionOptions{}).Model.Model, "large")
}

func TestModelsFallbackOfASubagentIsTold(t *testing.T) {
	t.Parallel()
	p, gateway := modelsProject(t)
	p.Model.Add(fakeRaw{Status: 401})
	gateway.Add("done")
	a, channel := p.Agent(), new(fakeChannel)
	parent := openTestSession(t, a, SessionOptions{Route: Route{Channel: channel}})
	mustAsk(t, openTestSession(t, a, SessionOptions{Parent: parent}), "one")
	wantHas(t, channel.Seen(EventNotice), "Going on with gateway")
}
