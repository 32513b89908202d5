package main

import (
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

const picturesPNG, picturesJPEG = "\x89PNG\r\n\x1a\n...", "\xff\xd8\xff..."

func TestPicturesGoWithOneMessage(t *testing.T) {
	t.Parallel()
	p := newProject(t, "one", "two", "three").Write("a.jpg", picturesPNG).Write("my (1).jpg", picturesJPEG)
	input := "first\n/attach a.jpg\n/attach none\nsecond\n/attach my (1).jpg\n/attach 'my (1).jpg'\n/attach my\\ \\(1\\).jpg\nthird\n"
	wantHas(t, p.Run(input, "--attach", "a.jpg").Stdout, "With the next message: no pictures", "my (1).jpg, my (1).jpg, my (1).jpg")
	messages := p.Model.Last().Messages
	wantHas(t, messages[1].Content, "first", Image{"image/png", []byte(picturesPNG)}.DataURL())
	wantEqual(t, messages[3].text(), "second")
	wantEqual(t, strings.Count(messages[5].text(), "data:image/jpeg;base64,"), 3)
}

func TestPicturesMistakes(t *testing.T) {
	t.Parallel()
	p := newProject(t).Write("notes.png", "text").Write("private.png", picturesPNG).Write("big.png", picturesPNG).Write("workspace/a.png", picturesPNG)
	must(t, os.Truncate(filepath.Join(p.Dir, "big.png"), picturesMaxBytes))
	_, err := p.TryAgent("--attach", "notes.png")
	wantHas(t, err, "notes.png is not a PNG, JPEG, GIF or WebP")
	_, err = p.TryAgent("--attach", "workspace/a.png", "--attach", "big.png")
	wantHas(t, err, "with big.png", "limit of 20 MB")
	wantEqual(t, p.Run("", "run", "--attach", "missing.png", "look").Code, 2)
	if os.Symlink("../private.png", filepath.Join(p.Dir, "workspace/plot.png")) == nil {
		_, err = p.TryAgent("--attach", "workspace/plot.png")
		wantHas(t, err, "leads out of the workspace")
	}
}

func TestPicturesWithoutVision(t *testing.T) {
	t.Parallel()
	p := newProject(t, fakeRaw{Status: 500, Body: `{"error":{"message":"image input is not supported - hint: provide the mmproj"}}`}, "fine")
	s := p.Write("a.png", picturesPNG).Session("--attach", "a.png")
	_, err := s.Ask(t.Context(), "look")
	wantHas(t, err, `"llama3" cannot see pictures`)
	wantEqual(t, mustAsk(t, s, "never mind"), "fine")
	wantLacks(t, p.Model.Last().Raw, "image_url")

	s.Model.learn(func(l *learned) { l.blind = true })
	must(t, stateOf[picturesTray](&s.State).add(s.Agent, "a.png"))
	_, err = s.Ask(t.Context(), "look again")
	wantHas(t, err, "cannot see pictures")
}

func TestPicturesAreNotLeftForOllamaToDrop(t *testing.T) {
	t.Parallel()
	p := newProject(t, "seen").Write("a.png", picturesPNG)
	p.Model.Mux.HandleFunc("GET /api/version", func(w http.ResponseWriter, _ *http.Request) { io.WriteString(w, `{"version":"0.24.0"}`) })
	p.Model.Mux.HandleFunc("POST /api/show", func(w http.ResponseWriter, r *http.Request) {
		if body, _ := io.ReadAll(r.Body); string(body) == `{"model":"llava"}` {
			io.WriteString(w, `{"capabilities":["completion","vision"]}`)
		} else {
			io.WriteString(w, `{"capabilities":["completion"]}`)
		}
	})
	_, err := p.Session("--attach", "a.png").Ask(t.Context(), "look")
	wantHas(t, err, `"llama3" cannot see pictures`)
	wantEqual(t, mustAsk(t, p.Session("--attach", "a.png", "--model", "llava"), "look"), "seen")
}

func BenchmarkPictureKB(b *testing.B) {
	benchSizes(b, 1000, func(b *testing.B, n int) {
		p := newProject(b).Write("a.png", picturesPNG+strings.Repeat("x", n<<10))
		for p.Model.Always("Seen."); b.Loop(); {
			wantHas(b, p.Run("", "run", "--attach", "a.png", "look").Stdout, "Seen.")
		}
	})
}
