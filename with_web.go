// The web chat: the page in assets/web, and what it needs beside the session API: files, memory and skills.
//
// Needs: http

package main

import (
	"cmp"
	"embed"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"os"
	"path"
	"path/filepath"
	"strings"
	"sync"
	"time"
)

//go:embed assets/web
var webAssets embed.FS

// webPolicy lets the page load only its own files, and makes any parsing of text as HTML an error.
const webPolicy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data:; connect-src 'self'; " +
	"base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'"

func init() {
	register(Addon{Name: "web", Setup: func(a *Agent) error {
		onHTTP(a, func(h *httpServer) { (&webServer{httpServer: h}).addRoutes() })
		return nil
	}})
}

type webServer struct {
	*httpServer
	naming sync.Mutex // held from choosing an upload's name until it is taken
}

func (h *webServer) addRoutes() {
	h.public.HandleFunc("GET /{$}", webAsset)
	h.public.HandleFunc("GET /web/{name}", webAsset)
	h.public.HandleFunc("GET /web/strings.json", func(w http.ResponseWriter, _ *http.Request) { httpReply(w, http.StatusOK, h.Catalog) })
	h.Handle("GET /v1/agent", h.describe)
	h.Handle("GET /v1/file", h.download)
	h.Handle("POST /v1/file", h.upload)
	if h.Memory != nil {
		h.Handle("GET /v1/memory", h.recall)
		h.Handle("PUT /v1/memory", h.remember)
		h.Handle("DELETE /v1/memory", h.forget)
	}
}

func webAsset(w http.ResponseWriter, r *http.Request) {
	name := cmp.Or(r.PathValue("name"), "index.html")
	data, err := webAssets.ReadFile("assets/web/" + name)
	if err != nil {
		http.NotFound(w, r)
		return
	}
	// Not mime.TypeByExtension: a Windows registry may call .js plain text, which browsers refuse to run.
	types := map[string]string{".html": "text/html", ".js": "text/javascript", ".css": "text/css", ".svg": "image/svg+xml"}
	w.Header().Set("Content-Type", types[path.Ext(name)]+"; charset=utf-8")
	w.Header().Set("Content-Security-Policy", webPolicy)
	w.Header().Set("X-DNS-Prefetch-Control", "off") // a look-up of a link's host would carry data out without a click
	w.Write(data)
}

func (h *webServer) describe(w http.ResponseWriter, _ *http.Request) error {
	return httpReply(w, http.StatusOK, map[string]any{"model": h.Model.Model, "memory": h.Memory != nil, "skills": append(Skills{}, h.Skills.Offered()...)})
}

// download never gives a file its own type, so no browser will run it.
func (h *webServer) download(w http.ResponseWriter, r *http.Request) error {
	name := r.URL.Query().Get("path")
	missing := httpErrorf(http.StatusNotFound, "there is no file %q in the workspace", oneLine(name, 200))
	real, err := h.Workspace.Resolve(name)
	if err != nil || !h.Workspace.canRead(real) || real == h.Workspace.Dir {
		return missing
	}
	dir, err := h.Workspace.openDir(filepath.Dir(real), false)
	if err != nil {
		return missing
	}
	defer dir.Close()
	f, err := dir.OpenFile(filepath.Base(real), readOnly, 0)
	if err != nil {
		return missing
	}
	defer f.Close()
	opened, _ := f.Stat()
	if named, _ := dir.Lstat(filepath.Base(real)); !os.SameFile(opened, named) || !opened.Mode().IsRegular() {
		return missing
	}
	w.Header().Set("Content-Type", "application/octet-stream")
	w.Header().Set("Content-Disposition", "attachment")
	http.ServeContent(w, r, "", time.Time{}, f)
	return nil
}

// upload puts the body in uploads/, under a name that replaces nothing.
func (h *webServer) upload(w http.ResponseWriter, r *http.Request) error {
	name := r.URL.Query().Get("name")
	if !filepath.IsLocal(name) || name == "." || strings.ContainsAny(name, "/\\\n") || plainText(name) != name || len(name) > 240 {
		return UsageError{errors.New("name must be a file's name of up to 240 bytes, with no folder")}
	}
	data, err := io.ReadAll(r.Body)
	if err != nil {
		return UsageError{err}
	}
	h.naming.Lock()
	defer h.naming.Unlock()
	free, extension := "uploads/"+name, path.Ext(name)
	for n := 2; webTaken(h.Workspace.absolute(free)); n++ {
		free = fmt.Sprintf("uploads/%s-%d%s", strings.TrimSuffix(name, extension), n, extension)
	}
	if err := h.Workspace.WriteFile(free, data); err != nil {
		return err
	}
	return httpReply(w, http.StatusCreated, map[string]any{"ok": true, "path": free})
}

func webTaken(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}

func (h *webServer) recall(w http.ResponseWriter, r *http.Request) error {
	const most = 100
	all, memos := h.Memory.Recent(), []Memo{}
	found := all[:min(len(all), most)]
	if words := r.URL.Query().Get("q"); strings.TrimSpace(words) != "" {
		found = h.Memory.Search(words, most)
	}
	for _, memo := range found {
		memos = append(memos, Memo{Key: memo.Key, Value: h.Secrets.Redact(memo.Value), At: memo.At})
	}
	return httpReply(w, http.StatusOK, map[string]any{"memos": memos, "total": len(all)})
}

func (h *webServer) remember(w http.ResponseWriter, r *http.Request) error {
	var memo struct{ Key, Value string }
	if err := httpDecode(r, &memo, true); err != nil {
		return err
	}
	if err := h.Memory.Set(memo.Key, h.Secrets.Redact(memo.Value)); errors.As(err, new(*fs.PathError)) {
		return err
	} else if err != nil {
		return UsageError{err}
	}
	return httpReply(w, http.StatusOK, map[string]any{"ok": true})
}

func (h *webServer) forget(w http.ResponseWriter, r *http.Request) error {
	deleted, err := h.Memory.Delete(r.URL.Query().Get("key"))
	if err != nil {
		return err
	}
	return httpReply(w, http.StatusOK, map[string]any{"ok": true, "deleted": deleted > 0})
}
