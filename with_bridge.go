// Any other chat platform: each executable in channels/ is a channel, spoken to in lines of JSON.
//
// Needs: serve

package main

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"
)

func init() {
	register(Addon{
		Name: "bridge", Order: 40, // after the built-in channels, whose names are taken
		Config: map[string]any{"channels.env": map[string][]string{}}, Setup: setUpBridges, Doctor: bridgeDoctor,
	})
}

type bridgeChannel struct {
	name, path string
	env        []string
	agent      *Agent
	pool       *servePool // nil unless the agent is served; then the channel can only send
	outbox     bridgeOutbox
	sending    sync.Mutex // held while the program runs only to send
	questions  serveQuestions
}

// A bridgeRequest is a line from the program.
type bridgeRequest struct {
	Type string `json:"type"`
	To   string `json:"to"`
	Answer
}

// setUpBridges adds the channels to every agent, and not only a daemon, so that notify and a trial of a schedule can send.
func setUpBridges(a *Agent) error {
	bridges, problems := findBridges(a)
	for _, b := range bridges {
		if a.Channels[b.name] == nil {
			a.Channels[b.name] = b
			a.OnClose(b.flush)
		}
	}
	onServe(a, func(d *Daemon) error {
		for _, problem := range problems {
			a.Warn("channel skipped: %v", problem)
		}
		for _, b := range bridges {
			if b.pool = d.Pool; a.Channels[b.name] != Channel(b) {
				return UsageError{fmt.Errorf("%s: there is already a channel called %s; rename the file", b.path, b.name)}
			}
		}
		return nil
	})
	return nil
}

func findBridges(a *Agent) (bridges []*bridgeChannel, problems []error) {
	var secrets map[string][]string
	a.Config.Section("channels.env", &secrets)
	entries, _ := os.ReadDir(a.Config.Path("channels"))
	for _, entry := range entries {
		file := entry.Name()
		name, path := strings.TrimSuffix(file, filepath.Ext(file)), filepath.Join(a.Config.Path("channels"), file)
		// An editor's backup would be a second copy of the bot.
		if entry.IsDir() || strings.ContainsAny(file[:1], "._#") || strings.HasSuffix(file, "~") || filepath.Ext(file) == ".md" {
			continue
		}
		if err := checkBridge(a, name, path); err != nil {
			problems = append(problems, fmt.Errorf("%s: %w", path, err))
			continue
		}
		env := BasicEnvironment("HTTPS_PROXY", "https_proxy", "HTTP_PROXY", "http_proxy", "NO_PROXY", "no_proxy", "SSL_CERT_FILE")
		b := &bridgeChannel{name: name, path: path, agent: a, env: append(env, a.Config.SecretEnvironment(secrets[name])...)}
		b.outbox.filled, bridges = make(chan struct{}, 1), append(bridges, b)
	}
	return bridges, problems
}

var bridgeName = pattern(`^[a-z0-9_-]{1,64}$`)

func checkBridge(a *Agent, name, path string) error {
	if a.Workspace.Exposed(path) {
		return errors.New("the model can write there; move it out of the workspace")
	} else if !bridgeName().MatchString(name) {
		return errors.New("name it with lower-case letters, digits, dashes and underscores")
	} else if _, err := exec.LookPath(path); err != nil {
		return errors.New("it is not executable; run chmod +x on it, or start its name with _")
	}
	script, _ := readFile(path, 1<<20) // what is larger is no script
	first, _, _ := strings.Cut(string(script), "\n")
	if strings.HasPrefix(first, "\ufeff") || strings.HasPrefix(first, "\xff\xfe") || strings.HasPrefix(first, "#!") && strings.Contains(first, "\r") {
		return errors.New("a BOM or a CRLF line end hides its #! line from the system; save it as plain UTF-8 with LF")
	}
	return nil
}

func bridgeDoctor(_ context.Context, a *Agent) (findings []Finding) {
	bridges, problems := findBridges(a)
	for _, b := range bridges {
		findings = append(findings, Finding{Topic: "channels", Text: a.T("%s runs unconfined under satchel serve, and can connect anywhere", b.path)})
	}
	for _, problem := range problems {
		findings = append(findings, Finding{Topic: "channels", Text: a.T("a channel is skipped"), Fix: problem.Error()})
	}
	return findings
}

// Show leaves questions to Ask, which also gets those of sessions that belong to no channel.
func (b *bridgeChannel) Show(to string, event Event) {
	if event.Type != EventQuestion && event.Type != EventAnswered {
		b.post(to, event)
	}
	if event.Type == EventNotification && b.pool == nil {
		go b.flush()
	}
}

// Deliver knows the outcome only outside a daemon, where the program's exit status tells it.
func (b *bridgeChannel) Deliver(to string, event Event) error {
	b.sending.Lock()
	defer b.sending.Unlock()
	b.post(to, event)
	return b.sendUnserved()
}

// post queues the event as it stands on the wire, with "to" in front.
func (b *bridgeChannel) post(to string, event Event) {
	line := fmt.Appendf(nil, `{"to":%s,%s`, encodeJSON(to), event.Line()[1:])
	essential := slices.Contains([]string{EventTurnCompleted, EventTurnFailed, EventQuestion, EventNotice, EventNotification}, event.Type)
	if !b.outbox.add(line, essential) && essential {
		b.agent.Warn("channel %s does not read its input, so a message to %q was dropped", b.name, to)
	}
}

func (b *bridgeChannel) announce(to, session, kind string, data EventData) {
	event := Event{Type: kind, Data: data}
	event.Data.Message, event.Meta.At, event.Meta.Session = b.agent.Secrets.Redact(data.Message), time.Now().UTC(), session
	b.post(to, event)
}

func (b *bridgeChannel) Ask(ctx context.Context, to string, question Question) (answer Answer, err error) {
	if b.pool == nil {
		return answer, ErrNobody
	}
	b.questions.open(to, question)
	defer b.questions.close(question.ID)
	b.announce(to, question.Session, EventQuestion, EventData{Message: question.Text(), Requests: []Question{question}})
	answer, err = b.questions.wait(ctx, question.ID)
	b.announce(to, question.Session, EventAnswered, EventData{Answer: &answer})
	return answer, err
}

// hear acts on a line from the program. What goes wrong for a person is told to that person.
func (b *bridgeChannel) hear(line []byte) {
	var r bridgeRequest
	if err := json.Unmarshal(line, &r); err != nil || !slices.Contains([]string{"message", "steer", "answer", "cancel", "clear"}, r.Type) {
		b.agent.Warn("channel %s wrote something that is no request (%v): %s", b.name, cmp.Or(err, errors.New("unknown type")), oneLine(string(line), 200))
	} else if err := b.perform(r); err != nil {
		b.announce(r.To, b.session(r.To).ID, EventNotice, EventData{Message: b.agent.T("Error: %s", err), Code: "refused"})
	}
}

func (b *bridgeChannel) perform(r bridgeRequest) (err error) {
	switch options := b.session(r.To); r.Type {
	case "message":
		_, err = b.pool.Send(options, Input{Text: r.Text})
	case "steer":
		_, err = b.pool.Send(options, Input{Text: r.Text, Priority: PrioritySteer})
	case "answer":
		if err = b.questions.answer(r.To, r.Answer); err == errServeNotOpen {
			err = errors.New(b.agent.T("This question is no longer open."))
		}
	case "cancel":
		b.pool.Cancel(options.ID)
	case "clear":
		err = b.pool.Clear(options)
	}
	return err
}

// session uses a digest for a conversation whose name would not do in a file's name, on every file system.
func (b *bridgeChannel) session(to string) SessionOptions {
	id := b.name + "." + to
	if !bridgeName().MatchString(to) {
		id = fmt.Sprintf("%s.x.%.16x", b.name, sha256.Sum256([]byte(to)))
	}
	return SessionOptions{ID: id, Route: Route{b, to}, Lingers: true}
}
