// The doctor's checks of the model: one real request, with the real prompt and tools. Nothing in the reply runs.

package main

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"strings"
	"time"
)

// doctorPatience lets a large model load from a slow disk.
const doctorPatience = 3 * time.Minute

func doctorModel(ctx context.Context, s *Session, report *doctorReport) {
	m := s.Model
	if _, dials := m.Client.Transport.(*http.Transport); dials && strings.HasPrefix(m.URL.Scheme, "http") { // other back ends have their own findings
		report.contacts("model", m.Address())
		if proxy, _ := http.ProxyFromEnvironment(&http.Request{URL: m.URL}); proxy != nil {
			report.contacts(report.T("proxy"), proxy.String())
		}
	}
	if m.KeyCommand != nil {
		report.contacts("llm.key_command", report.T("wherever %s connects", m.KeyCommand[0]))
	}
	ctx, cancel := context.WithTimeout(ctx, doctorPatience)
	defer cancel()
	began := time.Now()
	reply, err := doctorAsk(ctx, s)
	if errorCode(err) == string(CauseTools) {
		report.fault("protocol", err, `set "protocol": "inline" under "llm", or start the server with tool calling on`)
		m.learn(func(l *learned) { l.native = false })
		reply, err = doctorAsk(ctx, s)
	}
	if err != nil {
		doctorRefused(err, m, report)
		return
	}
	report.ok("endpoint", "%s", m.Address())
	report.ok("model", "%s replied in %.1fs", m.Model, time.Since(began).Seconds())
	doctorListed(ctx, m, report)
	doctorContext(ctx, s, report)
	doctorProtocol(s, reply, report)
}

// doctorAsk stops a model that rambles: it has answered, and each further word costs time or money.
func doctorAsk(ctx context.Context, s *Session) (*Reply, error) {
	const enough = 1500
	request, err := s.request(ctx)
	if err != nil {
		return nil, err
	}
	task := "Remember that doctor is ok."
	if s.Tool("run") != nil && s.Agent.Runner.Usable() == nil {
		task = "Run Python to compute 1234 * 5678."
	}
	request.Messages, request.Session, request.Prefix = []*Message{{Role: RoleUser, Text: task}}, "", nil
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	var text strings.Builder
	reply, err := s.Model.Backend.Complete(ctx, request, func(delta Delta) {
		if text.WriteString(delta.Text); text.Len() > enough {
			stop()
		}
	})
	if text.Len() > enough {
		return &Reply{Message: Message{Text: text.String()}}, nil
	}
	return reply, err
}

// doctorRefused blames the part that the error points to.
func doctorRefused(err error, m *Model, report *doctorReport) {
	switch Cause(errorCode(err)) {
	case CauseAddress:
		report.fault("endpoint", err, "start the server, or correct --url or llm.base_url")
	case CauseKey:
		report.fault("key", err, "give the right key with --key or LLM_API_KEY")
	case CauseQuota:
		report.fault("key", err, "add credit to the account, or use another key")
	case CauseBusy:
		report.fault("endpoint", err, "look at the server's log, or try again later")
	case CauseOverflow:
		report.fault("context", err, "give the model a larger context, or offer it fewer tools and skills")
	case CauseModel, CauseRequest:
		report.fault("model", err, "correct llm.model, llm.backend or llm.params")
	default:
		if errors.Is(err, context.DeadlineExceeded) {
			err = errors.New(report.T("%s gave no whole reply in %s", m.Address(), doctorPatience))
		}
		report.fault("model", err, "look at the server's log, or choose a smaller model")
	}
	report.note("model", "the context size and the protocol are checked once the model replies")
}

// doctorListed catches a server that answers with whatever model it has loaded, as llama-server does.
func doctorListed(ctx context.Context, m *Model, report *doctorReport) {
	if m.Probe == nil {
		return
	}
	listed, _ := m.Models(ctx)
	var names []string
	for _, model := range listed {
		names = append(names, model.ID)
	}
	if names != nil && !slices.Contains(names, m.Model) && !slices.Contains(names, m.Model+":latest") {
		report.note("model", "the server does not list %s, so another may have replied. It lists %s", m.Model, doctorList(names))
	}
}

func doctorContext(ctx context.Context, s *Session, report *doctorReport) {
	const small = 4096
	window, prompt := s.Model.ContextTokens(ctx), s.estimate()
	fix := report.T("give the model a larger context, or offer it fewer tools and skills")
	if s.Model.facts().ollama {
		fix = report.T("start Ollama with OLLAMA_CONTEXT_LENGTH=32768")
	}
	switch size := report.T("%d tokens, of which the prompt takes about %d", window, prompt); {
	case window == 0:
		report.note("context", "the server does not state it; set llm.context_tokens, or it is learned from the first overflow")
	case prompt > window/2:
		report.add(Finding{Topic: "context", Text: size, Fix: fix})
	case window <= small:
		report.note("context", "%s; for longer tasks, %s", size, fix)
	default:
		report.ok("context", "%s", size)
	}
}

// doctorProtocol finds no fault: one reply is too small a sample.
func doctorProtocol(s *Session, reply *Reply, report *doctorReport) {
	protocol, other := "inline", "native"
	if s.Model.Native() {
		protocol, other = other, protocol
	}
	_, _, written := readActions(reply.Text, func(name string) bool { return s.Tool(name) != nil })
	if slices.ContainsFunc(append(written, reply.Calls...), func(c ToolCall) bool { return c.Problem == "" && s.Tool(c.Name) != nil }) {
		report.ok("protocol", "%s: the model asked for an action when it needed one", protocol)
	} else {
		report.note("protocol", "%s: the model took no action where one was called for, but said %q. If it keeps to that, try --protocol %s or a larger model",
			protocol, oneLine(reply.Text, 80), other)
	}
}
