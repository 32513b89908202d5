//go:build linux || darwin

// A Policy as a list of paths in which each overrides those before it. Every tier is built from this list.

package main

import (
	"maps"
	"os"
	"path/filepath"
	"slices"
)

type access int

const (
	accessNone access = iota
	accessRead
	accessWrite
)

type grant struct {
	path   string // real, and existing
	access access
}

// grants returns parents before their children, and leaves out whatever a parent already says.
func (p *Policy) grants() (grants []grant) {
	wanted := map[string]access{}
	for _, path := range slices.Concat(p.Read, p.Protect) {
		wanted[realPath(path)] = accessRead
	}
	wanted[p.Workspace] = accessWrite
	for _, path := range p.Hide {
		wanted[path] = accessNone
	}
	have := map[string]access{}
	for _, path := range slices.Sorted(maps.Keys(wanted)) {
		parent := filepath.Dir(path)
		for _, granted := have[parent]; !granted && parent != "/"; _, granted = have[parent] {
			parent = filepath.Dir(parent)
		}
		if _, err := os.Stat(path); err == nil && wanted[path] != have[parent] {
			have[path], grants = wanted[path], append(grants, grant{path, wanted[path]})
		}
	}
	return grants
}
