// Which API key is sent, and the two cases in which one is held back.

package main

import (
	"cmp"
	"net/url"
	"strings"
)

// chooseKey takes the first key that is given and may go to this server.
func (c *Config) chooseKey(configuredURL string) {
	from, to := parseAddress(configuredURL), parseAddress(c.LLM.BaseURL)
	flag, general, openAI, own := c.Flags.Get("key"), c.Getenv("LLM_API_KEY"), c.Getenv("OPENAI_API_KEY"), c.LLM.APIKey
	c.Secrets.Add(flag, general, openAI, own)
	held := ""
	issuedByOpenAI := containsAny(openAI, "sk-proj-", "sk-svcacct-", "sk-admin-", "T3BlbkFJ")
	if issuedByOpenAI && !isLoopback(to.Hostname()) && !strings.HasSuffix("."+to.Hostname(), ".api.openai.com") {
		if own == openAI && !sameOrigin(from, to) {
			own = ""
		}
		openAI, held = "", " OPENAI_API_KEY was held back: OpenAI issued it, and this is not OpenAI."
	}
	if !sameOrigin(from, to) && !isLoopback(from.Hostname()) && (own != "" || c.LLM.KeyCommand != nil || c.LLM.Headers != nil) {
		own, c.LLM.KeyCommand, c.LLM.Headers = "", nil, nil
		held += " The config's llm.api_key, key_command and headers were held back: they are for " + from.Host + "."
	}
	c.LLM.APIKey, c.LLM.KeyNote = "", "No key was sent: give one with --key or LLM_API_KEY."
	for _, source := range [][2]string{{"--key", flag}, {"LLM_API_KEY", general}, {"OPENAI_API_KEY", openAI}, {"llm.api_key", own}} {
		if key := strings.TrimSpace(source[1]); key != "" {
			c.LLM.APIKey, c.LLM.KeyNote = key, "The key from "+source[0]+" was sent; give the right one with --key or LLM_API_KEY."
			break
		}
	}
	if c.LLM.KeyNote += held; flag != "" {
		c.LLM.KeyCommand = nil
	}
}

// parseAddress leaves the complaint about a bad URL to NewEndpoint.
func parseAddress(address string) *url.URL {
	parsed, _ := url.Parse(strings.TrimSpace(address))
	return cmp.Or(parsed, new(url.URL))
}
