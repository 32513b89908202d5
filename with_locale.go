// Languages: the config's "locale" chooses a catalog, from those built in and from locales/NAME.json.

package main

import (
	"embed"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"strconv"
	"strings"
)

//go:embed assets/locale
var localeFiles embed.FS

func init() {
	// It goes first, since other add-ons speak while they are set up.
	register(Addon{Name: "locale", Order: -200, Config: map[string]any{"locale": ""}, Setup: setUpLocale})
}

func setUpLocale(a *Agent) (err error) {
	var name string
	if a.Config.Section("locale", &name); name == "" {
		return nil
	}
	if a.Catalog, err = localeCatalog(a, strings.ReplaceAll(name, "-", "_")); err != nil {
		return UsageError{err}
	}
	return nil
}

func localeCatalog(a *Agent, name string) (Catalog, error) {
	catalog, path := Catalog{}, a.Config.Path("locales/"+name+".json")
	shipped, _ := localeFiles.ReadFile("assets/locale/" + name + ".json")
	if shipped != nil {
		if err := decodeJSON(string(shipped), &catalog); err != nil {
			return nil, fmt.Errorf("assets/locale/%s.json: %w", name, err)
		}
	}
	text, err := readText(path, maxConfigBytes)
	switch missing := errors.Is(err, fs.ErrNotExist); {
	case missing && (shipped != nil || name == "en"):
		return catalog, nil
	case missing:
		return nil, fmt.Errorf("%s: locale: there is no %q; use en or zh_CN, or write %s", a.Config.File, name, path)
	case err != nil:
		return nil, err
	case a.Workspace.Exposed(path): // it words the approvals
		return nil, fmt.Errorf("%s: the model can write there; move it out of the workspace", path)
	}
	if err := localeExtend(catalog, text); err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return catalog, nil
}

// localeExtend adds the entries of a JSON object. An empty one is not yet translated.
func localeExtend(catalog Catalog, text string) error {
	var entries Catalog
	if err := decodeJSON(text, &entries); err != nil {
		return fmt.Errorf("%w; it should be one object, of English text to its translation", err)
	}
	for _, english := range slices.Sorted(maps.Keys(entries)) {
		translated := entries[english]
		if translated == "" {
			continue
		}
		if want := localeVerbs(english); !slices.Equal(localeVerbs(translated), want) {
			return fmt.Errorf("the translation of %q must have these placeholders and no others: %v", english, want)
		}
		catalog[english] = translated
	}
	return nil
}

var localeVerb = pattern(`%([-+# \d.]*)(?:\[(\d+)\])?(.?)`)

// localeVerbs lists a format's verbs with the number of each one's argument, so that a translation may reorder them.
func localeVerbs(format string) (verbs []string) {
	argument := 0
	for _, found := range localeVerb().FindAllStringSubmatch(format, -1) {
		if found[3] == "%" {
			continue
		}
		if argument++; found[2] != "" {
			argument, _ = strconv.Atoi(found[2])
		}
		verbs = append(verbs, fmt.Sprintf("%%%s[%d]%s", found[1], argument, found[3]))
	}
	slices.Sort(verbs)
	return slices.Compact(verbs)
}
