// Choosing add-ons. All is learnt from file names and "Needs" lines, so one that you write or delete needs no word here.

package main

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
)

// initAddons maps each add-on to those that it needs.
type initAddons map[string][]string

var initAddonFile = pattern(`^with_([^_.]+)\.go$`)

func initAddonsOf(source initFiles) initAddons {
	all := initAddons{}
	for path, content := range source {
		if match := initAddonFile().FindStringSubmatch(path); match != nil {
			header, _, _ := strings.Cut("\n"+string(content), "\npackage ")
			_, needs, _ := strings.Cut(header, "\n// Needs:")
			all[match[1]] = initNames(needs[:lineEnd(needs)])
		}
	}
	return all
}

func initNames(lists ...string) []string {
	return strings.Fields(strings.ReplaceAll(strings.Join(lists, ","), ",", " "))
}

// choose returns the add-ons that the flags ask for, in order.
func (all initAddons) choose(flags Flags) (chosen []string, err error) {
	names, with, without := slices.Sorted(maps.Keys(all)), initNames(flags["with"]...), initNames(flags["without"]...)
	for _, name := range slices.Concat(with, without) {
		if !slices.Contains(names, name) {
			return nil, fmt.Errorf("there is no add-on %q in this build (the nearest is %q). It has: %s", name, nearest(name, names), strings.Join(names, ", "))
		}
	}
	if flags.Has("with") && len(with) == 0 {
		return nil, errors.New("--with names no add-on; for none, use --core")
	}
	wanted := names
	if flags.Has("with") || flags.Has("core") {
		wanted = with
	}
	for _, name := range wanted {
		needed := all.closure(name)
		if i := slices.IndexFunc(without, func(unwanted string) bool { return slices.Contains(needed, unwanted) }); i < 0 {
			chosen = append(chosen, needed...)
		} else if flags.Has("with") {
			return nil, fmt.Errorf("--with %s cannot do --without %s", name, without[i])
		}
	}
	slices.Sort(chosen)
	return slices.Compact(chosen), nil
}

// closure returns an add-on and all that it needs, directly or not.
func (all initAddons) closure(name string) []string {
	needed := []string{name}
	for i := 0; i < len(needed); i++ {
		for _, need := range all[needed[i]] {
			if !slices.Contains(needed, need) {
				needed = append(needed, need)
			}
		}
	}
	return needed
}

// only returns the files of the core and of the chosen add-ons.
func (files initFiles) only(chosen []string) initFiles {
	kept := maps.Clone(files)
	for name := range initAddonsOf(files) {
		if !slices.Contains(chosen, name) {
			maps.DeleteFunc(kept, func(path string, _ []byte) bool { return initOwns(name, path) })
		}
	}
	return kept
}

func initOwns(addon, path string) bool {
	for _, prefix := range []string{"with_%s.", "with_%s_", "assets/%s/", "references/%s.", "references/examples/%s", "tests/mocks/%s."} {
		if strings.HasPrefix(path, fmt.Sprintf(prefix, addon)) {
			return true
		}
	}
	return false
}
