// A channel's program: starting it, starting it again, and the lines that wait for it.

package main

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"errors"
	"io"
	"slices"
	"sync"
	"time"
)

// bridgeFarewell is how long a program has, once it is to end, to send what it was given.
const bridgeFarewell = 10 * time.Second

// Serve restarts the program ever more slowly while it keeps failing.
func (b *bridgeChannel) Serve(ctx context.Context) error {
	const firstWait, longestWait = 250 * time.Millisecond, time.Minute
	for wait := firstWait; ; wait = min(2*wait, longestWait) {
		began := time.Now()
		err := b.run(ctx, b.hear)
		if ctx.Err() != nil {
			return nil
		} else if time.Since(began) > longestWait {
			wait = firstWait
		}
		b.agent.Warn("channel %s ended (%v); starting it again in %v", b.name, cmp.Or(err, errors.New("exit status 0")), wait)
		if !sleep(ctx, wait) {
			return nil
		}
	}
}

func (b *bridgeChannel) flush() {
	b.sending.Lock()
	defer b.sending.Unlock()
	if err := b.sendUnserved(); err != nil {
		b.agent.Warn("channel %s: %v", b.name, err)
	}
}

// sendUnserved delivers what was shown to the channel outside a daemon, which may have its own copy listening.
func (b *bridgeChannel) sendUnserved() error {
	if b.pool != nil || b.outbox.first() == nil {
		return nil
	}
	over, cancel := context.WithCancel(context.Background())
	cancel()
	return b.run(over, func([]byte) {}, "SATCHEL_SEND_ONLY=1")
}

// run runs the program once. When ctx ends, the program gets the lines that are waiting, and then the end of its input.
func (b *bridgeChannel) run(ctx context.Context, hear func([]byte), env ...string) error {
	child := b.agent.Workspace.NewChild(context.WithoutCancel(ctx), []string{b.path}, slices.Concat(b.env, env))
	defer child.Stop()
	child.Dir = b.agent.Config.Dir
	var pipes sync.WaitGroup
	defer pipes.Wait()
	stdout, stderr := b.readLines(&pipes, child, hear), b.readLines(&pipes, child, b.log)
	defer stdout.Close()
	defer stderr.Close()
	child.Stdout, child.Stderr = stdout, stderr
	child.WaitDelay = time.Minute // what it wrote last is still acted on, even if a session is slow to open
	stdin, err := child.StdinPipe()
	if err == nil {
		err = child.Start()
	}
	if err != nil {
		return err
	}
	ctx, ended := context.WithCancel(ctx)
	defer ended()
	context.AfterFunc(ctx, func() { time.AfterFunc(bridgeFarewell, child.Stop) })
	pipes.Go(func() { b.outbox.feed(ctx, stdin) })
	return child.Wait()
}

func (b *bridgeChannel) log(line []byte) {
	b.agent.Warn("channel %s: %v", b.name, headOf(b.agent.Secrets.Redact(string(line)), 2000))
}

// readLines returns a writer whose lines go to each. A line past the limit ends the child.
func (b *bridgeChannel) readLines(pipes *sync.WaitGroup, child *Child, each func([]byte)) io.WriteCloser {
	from, to := io.Pipe()
	pipes.Go(func() {
		defer from.Close()
		lines := bufio.NewReader(from)
		line, err := readLine(lines)
		for ; err == nil; line, err = readLine(lines) {
			if len(bytes.TrimSpace(line)) > 0 {
				each(line)
			}
		}
		if err != io.EOF {
			b.agent.Warn("channel %s: %v", b.name, err)
			child.Stop()
		}
	})
	return to
}

// A bridgeOutbox keeps lines while the program is slow or being restarted.
type bridgeOutbox struct {
	filled chan struct{}

	mu    sync.Mutex
	lines [][]byte
	bytes int
}

// add gives up on progress long before it gives up on answers and questions.
func (o *bridgeOutbox) add(line []byte, essential bool) bool {
	const roomForProgress, room = 1 << 20, 32 << 20
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.bytes > room || o.bytes > roomForProgress && !essential {
		return false
	}
	o.lines, o.bytes = append(o.lines, line), o.bytes+len(line)
	select {
	case o.filled <- struct{}{}:
	default:
	}
	return true
}

func (o *bridgeOutbox) first() []byte {
	o.mu.Lock()
	defer o.mu.Unlock()
	if len(o.lines) == 0 {
		return nil
	}
	return o.lines[0]
}

// feed writes lines until ctx has ended and none is left. One that could not be written stays for the next program.
func (o *bridgeOutbox) feed(ctx context.Context, to io.WriteCloser) {
	defer to.Close()
	for ctx.Err() == nil || o.first() != nil {
		line := o.first()
		if line == nil {
			select {
			case <-o.filled:
			case <-ctx.Done():
			}
			continue
		}
		if _, err := to.Write(line); err != nil {
			return
		}
		o.mu.Lock()
		o.lines[0], o.lines, o.bytes = nil, o.lines[1:], o.bytes-len(line)
		o.mu.Unlock()
	}
}
