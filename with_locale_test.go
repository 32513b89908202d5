package main

import (
	"go/ast"
	"go/parser"
	"go/token"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"unicode"
)

// localeStrings finds the text that can be translated, in the Go source and the web page's scripts.
func localeStrings(t *testing.T) []string {
	found := map[string]bool{}
	sources, _ := filepath.Glob("*.go")
	for _, path := range slices.DeleteFunc(sources, func(path string) bool { return strings.HasSuffix(path, "_test.go") }) {
		file, err := parser.ParseFile(token.NewFileSet(), path, nil, parser.SkipObjectResolution)
		must(t, err)
		for node := range ast.Preorder(file) {
			for _, text := range localeTextsIn(node) {
				found[localeLiteral(text)] = true
			}
		}
	}
	scripts, _ := filepath.Glob("assets/*/*.js")
	for _, path := range scripts {
		script, err := readText(path, 1<<20)
		must(t, err)
		for _, call := range localeScriptCall().FindAllStringSubmatch(script, -1) {
			text, _ := strconv.Unquote(call[1])
			found[text] = true
		}
	}
	return slices.DeleteFunc(slices.Sorted(maps.Keys(found)), func(text string) bool {
		return !strings.ContainsFunc(localeVerb().ReplaceAllString(text, ""), unicode.IsLetter)
	})
}

var localeScriptCall = pattern(`\bt\(\s*("(?:[^"\\]|\\.)*")`)

// localeTextsIn returns the format of a call that translates, or the Help of slash commands.
func localeTextsIn(node ast.Node) (texts []ast.Expr) {
	switch node := node.(type) {
	case *ast.CallExpr:
		// The last three are the doctor's.
		position, translates := map[string]int{"T": 0, "Warn": 0, "Notice": 0, "Say": 0, "say": 0, "ok": 1, "note": 1, "fault": 2}[localeNameOf(node.Fun)]
		if translates && position < len(node.Args) {
			return node.Args[position : position+1]
		}
	case *ast.CompositeLit:
		if localeNameOf(node.Type) == "SlashCommand" {
			return localeHelps(node)
		}
	}
	return nil
}

func localeHelps(commands *ast.CompositeLit) (texts []ast.Expr) {
	for i, element := range commands.Elts {
		switch element := element.(type) {
		case *ast.CompositeLit:
			texts = append(texts, localeHelps(element)...)
		case *ast.KeyValueExpr:
			if localeNameOf(element.Key) == "Help" {
				texts = append(texts, element.Value)
			}
		default:
			if i == 2 { // its fields are not named
				texts = append(texts, element)
			}
		}
	}
	return texts
}

func localeNameOf(expr ast.Expr) string {
	switch expr := expr.(type) {
	case *ast.Ident:
		return expr.Name
	case *ast.SelectorExpr:
		return expr.Sel.Name
	case *ast.ArrayType:
		return localeNameOf(expr.Elt)
	}
	return ""
}

// localeLiteral returns the value of a string literal, or of a sum of them, or else "".
func localeLiteral(expr ast.Expr) (text string) {
	switch expr := expr.(type) {
	case *ast.BasicLit:
		text, _ = strconv.Unquote(expr.Value)
	case *ast.BinaryExpr:
		if left, right := localeLiteral(expr.X), localeLiteral(expr.Y); left != "" && right != "" {
			text = left + right
		}
	}
	return text
}

// With -v this lists what has no translation, and what is no longer used. Neither is a failure: add-ons come and go.
func TestLocaleCatalogs(t *testing.T) {
	t.Parallel()
	used := localeStrings(t)
	wantHas(t, used, "waiting for the model", "show what is remembered", "Allow %s?")
	files, err := localeFiles.ReadDir("assets/locale")
	must(t, err)
	for _, file := range files {
		text, _ := localeFiles.ReadFile("assets/locale/" + file.Name())
		catalog, untranslated := Catalog{}, ""
		must(t, localeExtend(catalog, string(text)))
		for _, english := range used {
			if catalog[english] == "" {
				untranslated += "\n" + string(encodeJSON(english)) + `: "",`
			}
			delete(catalog, english)
		}
		t.Logf("%s: %d of %d strings are untranslated%s", file.Name(), strings.Count(untranslated, "\n"), len(used), untranslated)
		t.Logf("%s: %d are not used here: %q", file.Name(), len(catalog), slices.Sorted(maps.Keys(catalog)))
	}
}

func TestLocaleInTheREPL(t *testing.T) {
	t.Parallel()
	p := newProject(t, "hello").Write("config.json", manualExample(t, "locale"))
	p.Write("locales/zh_CN.json", "\ufeff{\r\n\"Cleared.\": \"好了。\", \"Memory is empty.\": \"\"}\r\n")
	result := p.Run("/help\n/memory\n/clear\nhi\n")
	wantHas(t, result.Stdout, "显示记住的内容", "记忆为空。", "好了。")
	wantHas(t, result.Stderr, "输入 10")
	wantLacks(t, result, "%!")
	wantEqual(t, strings.ContainsFunc(p.Model.Last().Raw, func(r rune) bool { return unicode.Is(unicode.Han, r) }), false)
}

func TestLocaleFiles(t *testing.T) {
	t.Parallel()
	german := func() *project { return newProject(t).Write("config.json", `{"locale": "de-DE"}`) }
	a := german().Write("locales/de_DE.json", `{"%s of %d": "%[2]d: %[1]s, 100 %%"}`).Agent()
	wantEqual(t, a.T("%s of %d", "x", 2)+a.T(" and %s", "y"), "2: x, 100 % and y")
	for file, want := range map[string]string{
		`{"Allow %s?": "Erlauben?"}`: "[%[1]s]", `{"%s of %d": "%d von %s"}`: "[%[1]s %[2]d]", `{"all": "100%"}`: "placeholders",
		`{"a": "b",}`: "line 1", `["a"]`: "one object", "\xff\xfe{\x00}\x00": "UTF-16",
	} {
		_, err := german().Write("locales/de_DE.json", file).TryAgent()
		wantHas(t, err, "de_DE.json", want)
	}
	p := german()
	_, err := p.TryAgent()
	wantHas(t, err, "en or zh_CN")
	must(t, os.Symlink("workspace", filepath.Join(p.Write("workspace/de_DE.json", "{}").Dir, "locales")))
	_, err = p.TryAgent()
	wantHas(t, err, "the model can write there")
}
