// The version, for --version and for protocols that ask.

package main

import (
	"cmp"
	"runtime/debug"
)

func version() string {
	const release = "0.1.0"
	info, _ := debug.ReadBuildInfo()
	for _, setting := range cmp.Or(info, new(debug.BuildInfo)).Settings {
		if setting.Key == "vcs.revision" {
			return release + " (" + headOf(setting.Value, 12) + ")"
		}
	}
	return release
}
