// A llama-server of our own: started by the first request, on a socket that only this user can reach.

package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"
)

// A ggufServer is the http.RoundTripper of the models that it serves.
type ggufServer struct {
	agent *Agent
	path  string
	argv  []string

	mu  sync.Mutex
	run *ggufRun // the latest; nil before the first request
}

// A ggufRun is one life of the process.
type ggufRun struct {
	transport    *http.Transport
	ready, ended chan struct{}
	err          error // why it ended
}

// ggufServerFor gives models with the same command line one server, so that a file is in memory once.
func ggufServerFor(a *Agent, path string, argv []string) *ggufServer {
	type servers struct{ sync.Map }
	server, _ := stateOf[servers](&a.State).LoadOrStore(strings.Join(argv, "\x00"), &ggufServer{agent: a, path: path, argv: argv})
	return server.(*ggufServer)
}

func (g *ggufServer) RoundTrip(request *http.Request) (*http.Response, error) {
	run, err := g.await(request.Context())
	if err != nil {
		return nil, err
	}
	return run.transport.RoundTrip(request)
}

// await returns a run that has loaded its model. A server that has died is started again.
func (g *ggufServer) await(ctx context.Context) (*ggufRun, error) {
	run, err := g.current()
	if err != nil {
		return nil, &LLMError{Cause: CauseAddress, Message: err.Error()}
	}
	select {
	case <-run.ready:
		return run, nil
	case <-run.ended:
		return nil, &LLMError{Cause: CauseAddress, Message: g.agent.Secrets.Redact(fmt.Sprintf("%s could not load %s: %v", ggufProgram, g.path, run.err))}
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

func (g *ggufServer) current() (_ *ggufRun, err error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.run != nil {
		select {
		case <-g.run.ended:
		default:
			return g.run, nil
		}
	}
	g.run, err = g.start()
	return g.run, err
}

func (g *ggufServer) start() (*ggufRun, error) {
	dir, err := os.MkdirTemp("", "satchel-")
	if err != nil {
		return nil, diskError(err)
	}
	socket := filepath.Join(dir, "llm.sock")
	run := &ggufRun{ready: make(chan struct{}), ended: make(chan struct{}), transport: &http.Transport{
		DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
			return new(net.Dialer).DialContext(ctx, "unix", socket)
		},
	}}
	ctx, stop := context.WithCancel(context.Background())
	child := g.agent.Workspace.NewChild(ctx, slices.Concat(g.argv, []string{"--host", socket}), ggufEnvironment())
	go func() {
		run.err = ggufRunChild(child)
		os.RemoveAll(dir)
		close(run.ended)
		stop()
	}()
	watched := make(chan struct{})
	go func() {
		defer close(watched)
		g.watchLoad(ctx, run)
	}()
	g.agent.OnClose(func() {
		run.transport.CloseIdleConnections() // the server waits for them before it exits
		stop()
		<-run.ended
		<-watched
	})
	return run, nil
}

var ggufComplaint = pattern(`(?im)^.*\b(error|failed)\b.*$`)

// ggufRunChild quotes the server's first complaint: those after it only repeat that loading failed.
func ggufRunChild(child *Child) error {
	var log headAndTail
	child.Stdout, child.Stderr = &log, &log
	err := cmp.Or(child.Run(), errors.New("it exited"))
	return fmt.Errorf("%w: %s", err, oneLine(cmp.Or(ggufComplaint().FindString(log.String()), tailOf(log.String(), 400)), 400))
}

// watchLoad closes run.ready when the server says so, and until then tells the user that it is at work.
func (g *ggufServer) watchLoad(ctx context.Context, run *ggufRun) {
	const poll, report = 25 * time.Millisecond, 5 * time.Second
	began, reported, name := time.Now(), time.Now(), filepath.Base(g.path)
	if info, err := os.Stat(g.path); err == nil {
		g.agent.Warn("Loading %s (%s)…", name, byteCount(info.Size()))
	}
	for !run.healthy(ctx) {
		if !sleep(ctx, poll) {
			return
		} else if time.Since(reported) >= report {
			reported = time.Now()
			g.agent.Warn("Still loading, after %.0fs…", time.Since(began).Seconds())
		}
	}
	g.agent.Warn("Loaded %s in %.1fs.", name, time.Since(began).Seconds())
	close(run.ready)
}

func (r *ggufRun) healthy(ctx context.Context) bool {
	request, _ := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+ggufProgram+"/health", nil)
	response, err := r.transport.RoundTrip(request)
	if err != nil {
		return false
	}
	response.Body.Close()
	return response.StatusCode == http.StatusOK
}

var ggufTuning = pattern(`^(LLAMA_ARG|GGML|CUDA|HIP|HSA|ROCR|VK|ONEAPI|OMP|LD|DYLD)_`)

// ggufEnvironment passes on what llama.cpp and the GPU drivers read, and no keys.
func ggufEnvironment() []string {
	return append(BasicEnvironment(), slices.DeleteFunc(os.Environ(), func(setting string) bool { return !ggufTuning().MatchString(setting) })...)
}
