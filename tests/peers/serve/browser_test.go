// These need Chromium on PATH (Debian: apt-get install chromium). SCREENSHOTS=DIR keeps pictures of the page.

package serve

import (
	"bytes"
	"flag"
	"fmt"
	"image"
	"image/png"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/go-rod/rod"
	"github.com/go-rod/rod/lib/input"
	"github.com/go-rod/rod/lib/launcher"
	"github.com/go-rod/rod/lib/proto"
)

type tab struct {
	*rod.Page
	t *testing.T
}

// openTab fails the test if the page throws, breaks its own policy, or asks any other server for anything.
func openTab(t *testing.T, d *daemon, address string) tab {
	binary, err := exec.LookPath("chromium")
	if err != nil {
		t.Skip(err)
	}
	chromium := launcher.New().Bin(binary).Leakless(false).NoSandbox(os.Geteuid() == 0).UserDataDir(t.TempDir()).
		Set("disable-gpu").Set("disable-quic").Set("disable-component-update").Set("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1")
	browser := rod.New().ControlURL(chromium.MustLaunch()).NoDefaultDevice().MustConnect()
	t.Cleanup(func() {
		browser.Close()
		chromium.Cleanup()
	})
	page := browser.MustPage().MustSetViewport(1100, 820, 1, false)
	go page.Context(t.Context()).EachEvent(
		func(e *proto.RuntimeExceptionThrown) { t.Errorf("the page threw: %+v", e.ExceptionDetails.Exception) },
		func(e *proto.LogEntryAdded) {
			if e.Entry.Source == proto.LogLogEntrySourceSecurity {
				t.Error(e.Entry.Text)
			}
		},
		func(e *proto.NetworkRequestWillBeSent) {
			if !strings.HasPrefix(e.Request.URL, d.address+"/") && !strings.HasPrefix(e.Request.URL, "data:") {
				t.Errorf("the page asked for %s", e.Request.URL)
			}
		})()
	return tab{page.MustNavigate(address), t}
}

// see waits for an element that is shown and holds some text.
func (p tab) see(selector, text string) *rod.Element {
	p.t.Helper()
	find := `(selector, text) => [...document.querySelectorAll(selector)].findLast((e) => e.checkVisibility() && e.textContent.includes(text)) ?? null`
	element, err := p.Sleeper(rod.DefaultSleeper).Timeout(60 * time.Second).ElementByJS(rod.Eval(find, selector, text))
	if err != nil {
		p.shoot("failure")
		p.t.Fatalf("no %s with %q (%v) in:\n%s", selector, text, err, p.MustElement("body").MustText())
	}
	return element
}

func (p tab) send(text string) {
	p.t.Helper()
	p.see("textarea.message", "").MustInput(text).MustType(input.Enter)
}

func (p tab) count(selector string) int {
	return p.MustEval(`(selector) => [...document.querySelectorAll(selector)].filter((e) => e.checkVisibility()).length`, selector).Int()
}

func (p tab) idle() { p.t.Helper(); p.see(".chat:not(.busy) .turn", "") }

func (p tab) shoot(name string) {
	if dir := os.Getenv("SCREENSHOTS"); dir != "" {
		time.Sleep(400 * time.Millisecond) // for transitions
		p.MustScreenshot(filepath.Join(dir, name+".png"))
	}
}

const chartScript = "```run\n" + `import csv
rows = list(csv.DictReader(open("uploads/sales.csv")))
bars = "".join(
    f'<rect x="{20 + 80 * i}" y="{140 - int(r["total"])}" width="56" height="{r["total"]}" rx="4" fill="#d9824a"/>'
    f'<text x="{48 + 80 * i}" y="160" text-anchor="middle" font-family="sans-serif" font-size="12">{r["month"]}</text>'
    for i, r in enumerate(rows))
open("sales.svg", "w").write(f'<svg xmlns="http://www.w3.org/2000/svg" width="500" height="172">{bars}</svg>')
print(sum(int(r["total"]) for r in rows))` + "\n```"

func TestChatApproveAndReloadMidTurn(t *testing.T) {
	d := start(t, `{"approve": ["memory_set"]}`)
	p := openTab(t, d, d.link)
	p.see(".welcome", "What shall we do?")
	want(t, strings.Contains(p.MustInfo().URL, d.token), false)
	p.shoot("welcome")
	d.say("Hello. I can run Python on your files.")
	p.send("What can you do?")
	p.see(".prose", "I can run Python")
	p.see("a.new", "").MustClick()

	p.MustElement("input[type=file]").MustSetFiles(d.write("sales.csv", "month,total\nJan,52\nFeb,61\nMar,58\nApr,84\nMay,121\nJun,97\n"))
	p.see(".chip:not(.uploading)", "sales.csv")
	d.say("<think>I should read the file first.</think>"+chartScript, "Sales came to **473**, …")
	p.send("Chart these sales, and remember the best month.")
	p.see(".prose strong", "473")
	p.MustReload()
	p.see(".prose", "Sales came to 473,")
	d.say("and the best month was **May**, with 121.\n[MEMORY SET best_month=May]")
	p.see(".question", "best_month")
	p.MustReload()
	want(t, p.see(".prose", "Sales came").MustText(), "Sales came to 473, and the best month was May, with 121.")
	want(t, p.see(".file img[alt='sales.svg']", "").MustProperty("naturalWidth").Int(), 500)
	p.see(".session .asking", "")
	p.shoot("web")
	d.say("Noted.\n\n| quarter | total |\n|---|--:|\n| Q1 | 171 |\n| Q2 | 302 |\n\n1. Q2 grew\n   - by `77%`\n2. June fell")
	p.see(".question button:enabled", "yes").MustClick()
	p.see("td.right", "302")
	p.see("ol ul code", "77%")
	p.idle()
	want(t, p.count(".user"), 1)

	p.see("aside > button", "Memory").MustClick()
	p.see("dialog .rows", "best_monthMay")
	p.shoot("memory")
	p.Keyboard.MustType(input.Escape)
	p.see("button.theme", "").MustClick()
	p.see(".action summary", "Python").MustClick()
	p.see(".action pre", "473")
	p.shoot("dark")
	p.MustSetViewport(375, 720, 2, true)
	p.shoot("phone")
	want(t, p.MustEval(`() => document.documentElement.scrollWidth`).Int(), 375)
	p.see("button.menu", "").MustClick()
	p.see("aside", "What can you do?")
	p.shoot("drawer")
}

var longSession = flag.Int("turns", 300, "the length of the long session")

func TestKeysSkillsAndALongSession(t *testing.T) {
	turns := *longSession
	// A turn has four messages. A summary would take one of the scripted replies.
	d := start(t, fmt.Sprintf(`{"memory": {"max_short_term": %d, "summary_threshold": %[1]d}, "llm": {"context_tokens": 1000000}}`, 5*(turns+1)))
	d.write("skills/tea/SKILL.md", "---\nname: tea\ndescription: Brews tea.\n---\nBoil water.")
	d.kill()
	go func() {
		for range turns {
			d.say("[MEMORY LIST]", strings.Repeat("Some **words** and `code`.\n\n", 10))
		}
		d.say("The last answer.")
	}()
	repl := exec.Command(d.binary, "--url", d.model)
	repl.Dir, repl.Stdin = d.dir, strings.NewReader(strings.Repeat("typed in the terminal\n", turns+1))
	check(t, repl.Run())
	d.run("127.0.0.1:0")

	p := openTab(t, d, d.link)
	p.see("nav a", "typed in the terminal")
	began := time.Now()
	p.KeyActions().Press(input.AltLeft).Type(input.ArrowDown).MustDo()
	p.see(".prose", "The last answer.")
	t.Log(turns, "turns were shown in", time.Since(began))
	want(t, p.count(".action.completed"), turns)
	want(t, p.count(".prose strong"), 10*turns)
	p.KeyActions().Press(input.AltLeft).Type(input.KeyN).MustDo()
	p.see(".welcome", "")
	p.see("aside > button", "Skills").MustClick()
	p.see("dialog button", "Use").MustClick()
	want(t, p.see("textarea.message", "").MustProperty("value").Str(), "Use the tea skill: ")
}

func TestSteerStopBranchAndRestart(t *testing.T) {
	d := start(t, "{}")
	p := openTab(t, d, d.address)
	p.see("dialog input", "").MustInput(d.token).MustType(input.Enter)
	d.say("Looking …")
	p.send("first")
	p.see(".prose", "Looking")
	p.send("in French")
	p.see(".queued", "in French")
	d.say("[MEMORY LIST]", "Rien …")
	p.see(".prose", "Rien")
	d.wantInRequest("in French")
	p.Keyboard.MustType(input.Escape)
	p.see(".notice", "Stopped.")
	p.idle()

	d.say("the other answer")
	p.see(".user button.edit", "").MustClick()
	p.see(".editing textarea", "").MustSelectAllText().MustInput("second").MustType(input.Enter)
	p.see(".prose", "the other answer")
	p.see(".branches", "2/2")
	want(t, p.count(".turn"), 1)
	p.shoot("branches")
	p.see(".branches button.left", "").MustClick()
	p.see(".branches", "1/2")
	p.MustReload()
	p.see(".prose", "Rien")
	want(t, p.count(".turn"), 1)

	d.say("Half …")
	p.send("go on")
	p.see(".prose", "Half")
	d.kill()
	p.see(".offline", "")
	d.run(strings.TrimPrefix(d.address, "http://"))
	p.see(".error", "interrupted")
	d.say("Whole.")
	p.see("button.retry", "").MustClick()
	p.see(".prose", "Whole.")

	wait, handle := p.MustHandleDialog()
	go func() { wait(); handle(true, "") }()
	p.see(".session", "first").MustHover()
	p.see(".session button.trash", "").MustClick()
	p.see(".welcome", "")
}

func TestPlanStepsAreButtons(t *testing.T) {
	d := start(t, `{"tools": ["*_plan"]}`)
	p := openTab(t, d, d.link)
	d.say("```tool create_plan\n"+`{"title": "Open the shop", "steps": [
		{"action": "Note the price", "tool_name": "memory_set", "tool_args": {"key": "price", "value": "4"}},
		{"action": "Forget the offer", "tool_name": "memory_del", "tool_args": {"key": "offer"}}]}`+"\n```",
		"```tool submit_plan\n"+`{"plan_id": "p1"}`+"\n```", "One step was done.")
	p.send("Plan the morning.")
	p.see(".question", "Step 1 of 2")
	p.see(".question button:enabled", "yes").MustClick()
	p.see(".question", "Step 2 of 2")
	p.shoot("plan")
	p.see(".question input", "").MustInput("it runs until Friday").MustType(input.Enter)
	p.see(".prose", "One step was done.")
	p.see(".plan .executed", "Note the price")
	p.see(".plan .rejected", "it runs until Friday")
}

func TestPicturesGoToTheModel(t *testing.T) {
	d := start(t, "{}")
	p := openTab(t, d, d.link)
	var photo bytes.Buffer
	check(t, png.Encode(&photo, image.NewGray(image.Rect(0, 0, 3000, 1000))))
	p.see(".welcome", "")
	p.MustElement("input[type=file]").MustSetFiles(d.write("night.png", photo.String()))
	p.see(".chip:not(.uploading)", "night.png")
	d.say("400 image input is not supported", "I will open it with code.")
	p.send("What is this?")
	retry := p.see("button", "without showing the pictures")
	d.wantInRequest("data:image/png;base64,", "[attached: uploads/night.png]")
	p.shoot("blind")
	retry.MustClick()
	p.see(".prose", "with code")
	p.see(".user img", "")
}

func TestModelTextStaysText(t *testing.T) {
	d := start(t, "{}")
	d.write("workspace/drawing.svg", `<svg xmlns="http://www.w3.org/2000/svg" width="9" height="9" onload="localStorage.ran = 1"/>`)
	p := openTab(t, d, d.link)
	elsewhere := strings.TrimSuffix(d.model, "/v1")
	d.say(`<img src=x onerror="localStorage.ran = 1"> [a](javascript:localStorage.ran=1) ![b](`+elsewhere+"/b.png) ![c](drawing.svg) snake_case_name, 2 * 3 * 4\n\n",
		strings.Repeat("> ", 5000)+"deep\n\n"+strings.Repeat("**a [b `c _d ", 5000)+"\n\n"+strings.Repeat("- item\n", 5000)+"\nthe end")
	p.send("<b>hello</b>")
	p.see(".prose img[alt='drawing.svg']", "")
	p.see(".prose", `<img src=x`)
	p.see(".prose", "snake_case_name, 2 * 3 * 4")
	p.see("nav", "<b>hello</b>")
	want(t, regexp.MustCompile(`href="[^"]*"`).FindString(p.see(".prose", "").MustHTML()), `href="`+elsewhere+`/b.png"`)
	p.idle()
	began := time.Now()
	p.send("more")
	p.see(".prose", "the end")
	t.Log("a hostile reply of 110 KB took", time.Since(began))
	p.idle()
	d.say("```tool pay\n"+`{"account": 12345678901234567891, "to": "a\u202eb"}`+"\n```", "Unknown.")
	p.send("pay")
	p.see(".action summary", `12345678901234567891 a\u202eb`)
	want(t, p.MustEval(`() => localStorage.ran ?? "no"`).Str(), "no")
}
