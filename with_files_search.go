// list_files and grep.

package main

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"fmt"
	"io"
	"regexp"
	"regexp/syntax"
	"slices"
	"strings"
	"unicode/utf8"
)

// A filesReport collects the lines of a result, up to a limit.
type filesReport struct {
	lines        []string
	limit, bytes int
	full         bool
	skipped      bool // something ignored was passed over
}

func (r *filesReport) add(line string) {
	r.bytes += len(line)
	if r.full = len(r.lines) == r.limit || r.bytes > filesMaxBytes; !r.full {
		r.lines = append(r.lines, line)
	}
}

func (r *filesReport) result() Result {
	const advice = "narrow it with path or glob"
	text := strings.Join(r.lines, "\n")
	switch {
	case r.full:
		text += fmt.Sprintf("\n[cut after %d; %s, or raise limit]", len(r.lines), advice)
	case text == "" && r.skipped:
		text = "[nothing found; what git ignores is searched only when given as path]"
	case text == "":
		text = "[nothing found]"
	}
	return Result{Text: text, Shorten: func(text string, n int) string {
		head := filesHead(text, n)
		return fmt.Sprintf("%s[cut after %d; %s]", head, strings.Count(head, "\n"), advice)
	}}
}

// filesSelector returns a test for the entries below start. Its glob may also hold choices, as in *.{go,py}.
func filesSelector(start filesEntry, glob string) (func(filesEntry) bool, error) {
	if err := checkGlobs("glob", glob); err != nil {
		return nil, err
	}
	before, rest, _ := strings.Cut(strings.TrimPrefix(cmp.Or(glob, "*"), "./"), "{")
	choices, after, _ := strings.Cut(rest, "}")
	var globs []filesGlob
	for choice := range strings.SplitSeq(choices, ",") {
		globs = append(globs, filesParseGlob(before+choice+after))
	}
	return func(e filesEntry) bool {
		return slices.ContainsFunc(globs, func(g filesGlob) bool { return g.matches(e.real[len(start.real):], e.Name()) })
	}, nil
}

// filesScope holds the arguments that both tools take.
type filesScope struct {
	Path  string `json:"path" default:"."`
	Glob  string `json:"glob,omitempty" help:"such as *.py"`
	Limit int    `json:"limit" default:"10000" min:"1"`
}

// collect visits the entries in scope until the report is full. Only a file that was named can fail it.
func (scope filesScope) collect(ctx context.Context, w *Workspace, depth int, visit func(filesEntry, string, *filesReport) error) (Result, error) {
	start, err := filesFind(w, scope.Path)
	if err != nil {
		return Result{}, err
	}
	defer start.dir.Close()
	selects, err := filesSelector(start, scope.Glob)
	if err != nil {
		return Result{}, err
	}
	report := &filesReport{limit: scope.Limit}
	for e := range filesWalk(ctx, w, start, depth) {
		if report.skipped = report.skipped || e.ignored; !selects(e) {
			continue
		}
		if err := visit(e, filesShown(w, e.real), report); err != nil && !start.IsDir() {
			return Result{}, filesError(scope.Path, err)
		} else if report.full {
			break
		}
	}
	return report.result(), nil
}

func filesList(ctx context.Context, s *Session, args struct {
	filesScope
	Depth int `json:"depth,omitempty" min:"1"`
}) (Result, error) {
	return args.collect(ctx, s.Agent.Workspace, args.Depth, func(e filesEntry, name string, report *filesReport) error {
		if e.IsDir() {
			name += "/"
		}
		report.add(name)
		return nil
	})
}

func filesGrep(ctx context.Context, s *Session, args struct {
	Pattern    string `json:"pattern"`
	IgnoreCase bool   `json:"ignore_case,omitempty"`
	filesScope
}) (Result, error) {
	search, err := filesNewSearch(args.Pattern, args.IgnoreCase)
	if err != nil {
		return Result{}, err
	}
	return args.collect(ctx, s.Agent.Workspace, 0, func(e filesEntry, name string, report *filesReport) error {
		if e.ignored {
			return nil
		}
		return search.file(ctx, e, name, report)
	})
}

// A filesSearch matches lines. Go's regexp is slow, so it sees only those that hold one of the needles.
type filesSearch struct {
	pattern *regexp.Regexp
	needles [][]byte // in lower case, if folds
	folds   bool
	reader  *bufio.Reader
}

func filesNewSearch(expr string, ignoreCase bool) (*filesSearch, error) {
	if ignoreCase {
		expr = "(?i)" + expr
	}
	compiled, err := regexp.Compile(expr)
	if err != nil {
		return nil, fmt.Errorf("%w. Put \\ before a literal ( [ { * + or ?; there is no look-around", err)
	}
	search := &filesSearch{pattern: compiled, reader: bufio.NewReaderSize(nil, 64<<10)}
	tree, _ := syntax.Parse(expr, syntax.Perl)
	for _, needle := range search.required(tree) {
		search.needles = append(search.needles, search.folded([]byte(needle)))
	}
	return search, nil
}

// required returns strings of which every match holds one, or nil if it knows of none.
func (s *filesSearch) required(re *syntax.Regexp) (needles []string) {
	shortest := func(list []string) int {
		return len(slices.MinFunc(list, func(a, b string) int { return len(a) - len(b) }))
	}
	switch re.Op {
	case syntax.OpLiteral:
		folds := re.Flags&syntax.FoldCase != 0
		if literal := string(re.Rune); !strings.ContainsRune(literal, utf8.RuneError) && (!folds || len(literal) == len(re.Rune)) {
			s.folds, needles = s.folds || folds, []string{literal}
		}
	case syntax.OpCapture, syntax.OpPlus, syntax.OpConcat:
		for _, part := range re.Sub {
			if own := s.required(part); own != nil && (needles == nil || shortest(own) > shortest(needles)) {
				needles = own
			}
		}
	case syntax.OpAlternate:
		for _, part := range re.Sub {
			own := s.required(part)
			if own == nil {
				return nil
			}
			needles = append(needles, own...)
		}
	}
	return needles
}

func (s *filesSearch) folded(text []byte) []byte {
	if s.folds {
		return bytes.ToLower(text)
	}
	return text
}

func (s *filesSearch) mayMatch(text []byte) bool {
	text = s.folded(text)
	return s.needles == nil || slices.ContainsFunc(s.needles, func(needle []byte) bool { return bytes.Contains(text, needle) })
}

func (s *filesSearch) file(ctx context.Context, e filesEntry, name string, report *filesReport) error {
	f, err := e.open()
	if err != nil {
		return err
	}
	defer f.Close()
	s.reader.Reset(f)
	head, err := s.reader.Peek(s.reader.Size())
	if filesBinary(head) {
		return errFilesBinary
	} else if err == io.EOF && !s.mayMatch(head) {
		return nil
	} else if bytes.HasPrefix(head, []byte("\ufeff")) {
		s.reader.Discard(len("\ufeff"))
	}
	for number := 1; !report.full && ctx.Err() == nil; number++ {
		line, err := readLine(s.reader)
		if err == io.EOF {
			break
		} else if err != nil {
			report.add(fmt.Sprintf("%s:%d:[not searched from here: %v]", name, number, err))
			break
		}
		if s.mayMatch(line) && s.pattern.Match(line) {
			report.add(fmt.Sprintf("%s:%d:%s", name, number, s.excerpt(line)))
		}
	}
	return nil
}

// excerpt keeps the part of a long line that is around the match.
func (s *filesSearch) excerpt(line []byte) string {
	const width = 400
	text := string(line)
	if len(text) > width {
		at := s.pattern.FindIndex(line)[0]
		text = "…" + tailOf(text[:at], width/4) + headOf(text[at:], width*3/4) + "…"
	}
	return strings.ToValidUTF8(text, "\ufffd")
}
