// The spare: one confined interpreter, started while the model is thinking, and used once.

package main

import (
	"io/fs"
	"os"
	"slices"
)

// Check starts Python for real, and returns the interpreter and the confinement in force.
func (r *Runner) Check() (*Interpreter, *Tier, error) {
	box, err := r.take(Job{})
	if err != nil {
		return nil, nil, err
	}
	r.keep(func() *sandbox { return box }, box.stop)
	python, _ := r.python()
	return python, box.tier, nil
}

// Warm starts a confined interpreter ahead of need. There is one spare at most, and it is used once.
func (r *Runner) Warm() {
	r.keep(func() *sandbox { box, _ := r.start(Job{}); return box }, func() {})
}

func (r *Runner) keep(spare func() *sandbox, otherwise func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.spare != nil || r.closed || r.broken != nil {
		go otherwise()
		return
	}
	r.spare = make(chan *sandbox, 1)
	go func(ready chan<- *sandbox) { ready <- spare() }(r.spare)
}

// take returns the spare if it suits the job, and otherwise starts a sandbox.
func (r *Runner) take(job Job) (*sandbox, error) {
	r.notePrelude(job)
	if job.Command == nil && !job.Trusted && !job.Network && job.Read == nil && job.Env == nil {
		if box := r.takeSpare(); box != nil && r.stillFits(box) {
			return box, nil
		} else if box != nil {
			box.stop()
		}
	}
	return r.start(job)
}

// stillFits reports whether a spare's paths are the files that they were. Mounts and Landlock hold on to a file,
// not its name: once an editor or git has replaced one, the spare would read the old, and not protect the new.
func (r *Runner) stillFits(box *sandbox) bool {
	python, _ := r.python()
	return slices.EqualFunc(box.files, r.policy(box.tier, python, Job{}).files(), func(a, b fs.FileInfo) bool {
		return a == nil && b == nil || os.SameFile(a, b) && (a.IsDir() || a.ModTime().Equal(b.ModTime()))
	})
}

func (r *Runner) takeSpare() *sandbox {
	r.mu.Lock()
	spare := r.spare
	r.spare = nil
	r.mu.Unlock()
	if spare == nil {
		return nil
	}
	return <-spare
}

// Close ends the spare.
func (r *Runner) Close() {
	r.mu.Lock()
	r.closed = true
	r.mu.Unlock()
	if box := r.takeSpare(); box != nil {
		box.stop()
	}
}

// notePrelude keeps a job's prelude, which the next job is likely to have too.
func (r *Runner) notePrelude(job Job) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if !job.Trusted && job.Prelude != "" && len(job.Prelude) < 16<<10 { // it travels as an argument
		r.prelude = job.Prelude
	}
}

// likelyPrelude is what an interpreter compiles while it waits for its job.
func (r *Runner) likelyPrelude() string {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.prelude
}
