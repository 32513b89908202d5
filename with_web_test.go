package main

import (
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"testing"
)

func TestWebPageIsPublicAndSelfContained(t *testing.T) {
	t.Parallel()
	a := serveAgent(newProject(t))
	a.Catalog = Catalog{"New chat": "新对话"}
	c, _ := httpServe(t, a)
	c.Token = ""
	response := c.open("GET /", "")
	response.Body.Close()
	wantHas(t, response.Header.Get("Content-Security-Policy"), "default-src 'none'", "script-src 'self';", "img-src 'self' data:;")
	wantHas(t, c.want(200, "GET /web/strings.json", ""), "新对话")
	c.want(404, "GET /web/..%2F..%2Fconfig.json", "")
	for _, route := range []string{"GET /v1/agent", "GET /v1/file?path=a", "POST /v1/file?name=a", "GET /v1/memory", "PUT /v1/memory"} {
		c.want(401, route, "")
	}
	files, err := fs.ReadDir(webAssets, "assets/web")
	must(t, err)
	for _, file := range files {
		source := c.want(200, "GET /web/"+file.Name(), "")
		wantLacks(t, source, "innerHTML", "insertAdjacentHTML", `src="http`, "url(http", `from "http`)
		wantEqual(t, regexp.MustCompile(`[^\w.]t\([^"t].{0,40}`).FindString(source), "") // or it could not be translated
	}
}

func TestWebFilesStayInTheWorkspace(t *testing.T) {
	t.Parallel()
	p := newProject(t).Write("private.txt", "private").Write("workspace/page.html", "<script>alert(1)</script>")
	c, _ := httpServe(t, serveAgent(p))
	response := c.open("GET /v1/file?path=page.html", "")
	response.Body.Close()
	wantHas(t, response.Header, "application/octet-stream", "attachment", "nosniff", "sandbox")
	os.Symlink(filepath.Join(p.Dir, "private.txt"), filepath.Join(p.Dir, "workspace/link"))
	for _, name := range []string{"../private.txt", "../.satchel/token", filepath.Join(p.Dir, "private.txt"), "link", "", "absent"} {
		c.want(404, "GET /v1/file?path="+url.QueryEscape(name), "")
	}
	for _, name := range []string{"", ".", "..", "../a", "a/b", "a\nb"} {
		c.want(400, "POST /v1/file?name="+url.QueryEscape(name), "data")
	}
	wantHas(t, c.want(201, "POST /v1/file?name=a+b.csv", "one"), `"uploads/a b.csv"`)
	wantHas(t, c.want(201, "POST /v1/file?name=a+b.csv", "\xff\r\n"), `"uploads/a b-2.csv"`)
	wantEqual(t, p.Read("workspace/uploads/a b.csv"), "one")
	wantEqual(t, c.want(200, "GET /v1/file?path=uploads/a+b-2.csv", ""), "\xff\r\n")
}

func TestWebMemoryAndSkills(t *testing.T) {
	t.Parallel()
	p := newProject(t).Write("skills/tea/SKILL.md", "---\nname: tea\ndescription: Brews tea.\n---\nBoil water.")
	c, _ := httpServe(t, serveAgent(p))
	wantHas(t, c.want(200, "GET /v1/agent", ""), "Brews tea.", `"memory":true`)
	c.want(200, "PUT /v1/memory", `{"key": "city", "value": "Oslo"}`)
	c.want(200, "PUT /v1/memory", `{"key": "drink", "value": "tea"}`)
	c.want(400, "PUT /v1/memory", `{"key": "", "value": "x"}`)
	found := c.want(200, "GET /v1/memory?q=oslo", "")
	wantHas(t, found, `"city"`, `"total":2`)
	wantLacks(t, found, "drink")
	c.want(200, "DELETE /v1/memory?key=city", "")
	wantLacks(t, p.Read("workspace/_memory.json"), "Oslo")
}
