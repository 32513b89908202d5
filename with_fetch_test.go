package main

import (
	"context"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"strings"
	"sync/atomic"
	"testing"
)

func TestFetchPrivate(t *testing.T) {
	t.Parallel()
	for addresses, private := range map[string]bool{
		`127.0.0.1 127.9.9.9 0.0.0.0 0.1.2.3 10.0.0.1 172.31.0.1 192.168.1.1 169.254.169.254 100.100.100.200 168.63.129.16 224.0.0.1 255.255.255.255
		:: ::1 fe80::1%eth0 fd00:ec2::254 ff02::1 ::ffff:127.0.0.1 ::127.0.0.1 64:ff9b::10.0.0.1 64:ff9b:1::1 2002:7f00:1:: 2001::1 fec0::1`: true,
		`8.8.8.8 172.32.0.1 100.128.0.1 2606:4700::1111 2001:4860::8888 ::ffff:8.8.8.8 64:ff9b::8.8.8.8`: false,
	} {
		for address := range strings.FieldsSeq(addresses) {
			if fetchPrivate(netip.MustParseAddr(address)) != private {
				t.Errorf("%s: private must be %v", address, private)
			}
		}
	}
}

// Nothing is sent or looked up here: route only decides.
func TestFetchRoute(t *testing.T) {
	t.Parallel()
	proxied := fetchConfig{Proxy: "http://proxy.test:3128", PrivateHosts: []string{"wiki:8080", "[fd00::1]"}}
	restricted := fetchConfig{Proxy: proxied.Proxy, PrivateHosts: []string{"wiki"}, OnlyHosts: []string{"*.docs.test", "inner.test"}}
	for _, c := range []struct {
		config           fetchConfig
		allowed, refused string
	}{
		{proxied, "http://wiki:8080 http://WIKI.:8080 http://[fd00::1] https://outer.test http://8.8.8.8",
			"https://unresolved.test http://wiki http://10.0.0.1 http://127.1 http://0x7f.0x1 http://2130706433 http://[::1] http://a.localhost. http://inner.test http://①.① file:///a http:///a"},
		{fetchConfig{Proxy: proxied.Proxy, TrustProxy: true}, "https://unresolved.test", "http://inner.test http://wiki"},
		{restricted, "https://a.docs.test http://wiki:1", "https://docs.test https://xdocs.test https://a.docs.test.x.test https://a.docs.test@x.test http://inner.test"},
	} {
		guard, err := fetchNewGuard(c.config)
		must(t, err)
		guard.lookup = func(_ context.Context, _, host string) ([]netip.Addr, error) {
			return map[string][]netip.Addr{"inner.test": {netip.MustParseAddr("10.0.0.1")}, "outer.test": {netip.MustParseAddr("8.8.8.8")}}[host], nil
		}
		for i, address := range strings.Fields(c.allowed + " " + c.refused) {
			request, err := http.NewRequest("GET", address, nil)
			must(t, err)
			if _, err := guard.route(request); (err == nil) != (i < len(strings.Fields(c.allowed))) {
				t.Errorf("%s: %v", address, err)
			}
		}
	}
}

// fetchServer starts a site, and returns its URL and how many requests it has had.
func fetchServer(t *testing.T) (string, *atomic.Int32) {
	requests := new(atomic.Int32)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch requests.Add(1); r.URL.Path {
		case "/go":
			http.Redirect(w, r, r.URL.Query().Get("to"), http.StatusFound)
		case "/echo":
			fmt.Fprintf(w, "host=%s token=%s referer=%s q=%s", r.Host, r.Header.Get("X-Token"), r.Referer(), r.URL.Query().Get("q"))
		case "/page":
			io.WriteString(w, "<html><h1>Hi</h1><p>there")
		case "/picture":
			io.WriteString(w, "\x89PNG\r\n\x1a\n")
		case "/latin":
			io.WriteString(w, "caf\xe9")
		case "/endless":
			for chunk := strings.Repeat("x", 1<<20); r.Context().Err() == nil; {
				io.WriteString(w, chunk)
			}
		case "/silent":
			<-r.Context().Done()
		default:
			http.NotFound(w, r)
		}
	}))
	t.Cleanup(server.Close)
	return server.URL, requests
}

func fetchWith(p *project, config string) func(address string) Result {
	s := p.Write("config.json", `{"tools": ["web_fetch"], "fetch": `+config+`}`).Session()
	return func(address string) Result {
		return invokeTool(p.t, s, "web_fetch", fmt.Sprintf(`{"url": %q}`, address))
	}
}

func TestFetchGuardsConnectionsAndRedirects(t *testing.T) {
	t.Parallel()
	listed, _ := fetchServer(t)
	other, reached := fetchServer(t)
	fetch := fetchWith(newProject(t), fmt.Sprintf(`{"private_hosts": [%q]}`, parseAddress(listed).Host))
	for _, address := range []string{other, strings.Replace(other, "127.0.0.1", "localhost", 1), listed + "/go?to=" + other} {
		result := fetch(address)
		wantHas(t, result.Text, "refused: ", "is not a public address")
		wantHas(t, result.Hint, "private_hosts")
	}
	wantEqual(t, reached.Load(), 0)
	wantEqual(t, fetch(listed+"/go?to=/page").Text, "# Hi\n\nthere")
}

func TestFetchResponsesAndHeaders(t *testing.T) {
	t.Parallel()
	site, _ := fetchServer(t)
	other, _ := fetchServer(t)
	fetch := fetchWith(newProject(t), fmt.Sprintf(`{"private_hosts": ["127.0.0.1"], "headers": {%q: {"X-Token": "swordfish-1"}}}`, site))
	for path, want := range map[string]string{
		"/echo?q=a b": "token=[redacted] referer= q=a b", "/go?to=" + other + "/echo": "token= referer= ", "/go?to=ftp://127.0.0.1": "only http://",
		"/picture": "it is image/png", "/latin": "not UTF-8", "/endless": "[cut: only the first 8 MB", "/none": "HTTP 404 Not Found",
	} {
		wantHas(t, tailOf(fetch(site+path).Text, 200), want)
	}
	impatient := fetchWith(newProject(t), `{"private_hosts": ["127.0.0.1"], "timeout_seconds": 0.01}`)
	wantHas(t, impatient(site+"/silent").Text, "did not arrive within 10ms")
}

func TestFetchProxyAndCA(t *testing.T) {
	t.Parallel()
	proxy, _ := fetchServer(t)
	site, reached := fetchServer(t)
	fetch := fetchWith(newProject(t), fmt.Sprintf(`{"proxy": %q, "private_hosts": [%q]}`, proxy, parseAddress(site).Host))
	wantHas(t, fetch(site+"/echo").Text, "host="+parseAddress(site).Host)
	wantHas(t, fetch(proxy+"/echo").Text, "is not a public address")
	wantEqual(t, reached.Load(), 0)

	secure := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { io.WriteString(w, "trusted") }))
	defer secure.Close()
	p := newProject(t).Write("ca.pem", string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: secure.Certificate().Raw})))
	wantEqual(t, fetchWith(p, `{"ca_file": "ca.pem", "private_hosts": ["127.0.0.1"]}`)(secure.URL).Text, "trusted")
}

func TestFetchConfig(t *testing.T) {
	t.Parallel()
	for config, want := range map[string]string{
		`{"only_hosts": ["https://a.test/"]}`: "is not a host", `{"headers": {"a.test": {}}}`: "is not an origin",
		`{"proxy": "a.test"}`: "fetch.proxy", `{"ca_file": "none.pem"}`: "fetch.ca_file",
	} {
		_, err := newProject(t).Write("config.json", `{"fetch": `+config+`}`).TryAgent()
		wantHas(t, err, "config.json", want)
		wantEqual(t, errors.As(err, new(UsageError)), true)
	}
	manual, err := readText("references/fetch.md", 1<<20)
	must(t, err)
	a := newProject(t).Write("config.json", strings.Split(strings.Replace(manual, "```json", "```", 1), "```")[1]).Agent()
	wantHas(t, fetchDoctor(t.Context(), a), "only the listed hosts", "wiki.corp.example")
}

func TestFetchReadable(t *testing.T) {
	t.Parallel()
	for source, want := range map[string]string{
		`<!DOCTYPE html><title>A &amp; B</title><style>p{}</style><SCRIPT>if (a<b) "</p>"</SCRIPT><!-- <p>no --><p>x < y<br>z`:        "A & B\n\nx < y\nz",
		`<nav><nav>a</nav>b</nav>menu<main>one <b>t</b>wo<div hidden><div>c</div>d</div><svg/><svg><title>e</title></svg></main>foot`: "one two",
		`see <a title="a>b" href='../x?a=1&amp;b'> the <i>page</i> </a>. <a href=#top>top</a> <a href="javascript:x">j</a>`:           "see [the page](https://site.test/x?a=1&b) . top j",
		"<ul>\n<li><p>a</p><ul><li>b</ul><li>c</ul>d":                                   "- a\n\n  - b\n- c\nd",
		"<table><tr><th>k<th>v<tr><td><td> <p>10<sup>2</sup></td></tr></table>end":      "| k | v\n| | 10^2\nend",
		"a<pre>\n<code>if x:\n  <b>y</b> &lt; 1\n</code></pre><h2>T <img alt=pic></h2>": "a\n```\nif x:\n  y < 1\n```\n\n## T pic",
		`text<a href="unclosed`: "text",
	} {
		wantEqual(t, fetchReadable(source, parseAddress("https://site.test/dir/page")), want)
	}
}
