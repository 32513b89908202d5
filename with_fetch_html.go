// HTML as text for a model: headings, lists, tables, links and code, spelled much as in Markdown.
// It takes one pass and builds no tree, so that no page, however broken, costs more than its length.

package main

import (
	"cmp"
	"html"
	"net/url"
	"strings"
	"unicode"
)

type fetchPage struct {
	base   *url.URL
	title  string
	out    []byte
	breaks int    // newlines owed before the next text
	lead   string // what else is owed: a space, a bullet
	pre    int
	lists  int
	cells  int  // seen in this row
	inCell bool // a cell has begun, and has no text yet

	link     string // where the open link leads
	linkText bool
	skipTag  string // the element being passed over, and how deeply it is nested in itself
	skips    int
	main     [2]int // the part of out that <main> gave
}

// fetchReadable gives the page's title, and then its <main> or else its whole body.
func fetchReadable(source string, base *url.URL) string {
	page := &fetchPage{base: base}
	for source != "" && len(page.out) <= fetchMaxBytes { // links grow as they are made absolute
		text, rest, found := strings.Cut(source, "<")
		if page.text(text); !found {
			break
		}
		source = page.markup(rest)
	}
	if from, to := page.main[0], page.main[1]; to > from {
		page.out = page.out[from:to]
	}
	return joinParagraphs(oneLine(page.title, 300), strings.TrimSpace(string(page.out)))
}

// markup takes what follows a <, and returns what follows the tag.
func (p *fetchPage) markup(source string) (rest string) {
	name, closing := strings.CutPrefix(source, "/")
	switch {
	case strings.HasPrefix(source, "!--"):
		_, rest, _ = strings.Cut(source[1:], "-->")
		return rest
	case name == "" || !strings.Contains("!?", name[:1]) && (name[0]|0x20 < 'a' || name[0]|0x20 > 'z'):
		p.text("<")
		return source
	}
	name, rest = fetchToken(name, " \t\r\n/>")
	name = strings.ToLower(name)
	attributes, rest := fetchAttributes(rest)
	if !closing && attributes["/"] == "" && fetchOneOf(name, "script style title noscript iframe textarea") {
		end := fetchClosingTag(rest, name)
		if name == "title" && p.skips == 0 {
			p.title = cmp.Or(p.title, html.UnescapeString(rest[:end]))
		}
		return rest[end:]
	}
	if !p.skip(name, closing, attributes) {
		p.element(name, closing, attributes)
	}
	return rest
}

func fetchOneOf(name, names string) bool {
	for one := range strings.SplitSeq(names, " ") {
		if one == name {
			return true
		}
	}
	return false
}

func fetchToken(source, ends string) (token, rest string) {
	if end := strings.IndexAny(source, ends); end >= 0 {
		return source[:end], source[end:]
	}
	return source, ""
}

// fetchAttributes reads to the end of a tag. One that closes itself gets the attribute "/".
func fetchAttributes(source string) (attributes map[string]string, rest string) {
	const space = " \t\r\n"
	attributes = map[string]string{}
	for source = strings.TrimLeft(source, space); source != "" && source[0] != '>'; source = strings.TrimLeft(source, space) {
		if strings.HasPrefix(source, "/>") {
			attributes["/"] = "/"
		}
		var name, value string
		name, source = fetchToken(strings.TrimPrefix(source, "/"), space+"=/>")
		if after, valued := strings.CutPrefix(strings.TrimLeft(source, space), "="); valued {
			if after = strings.TrimLeft(after, space); after != "" && (after[0] == '"' || after[0] == '\'') {
				value, source, _ = strings.Cut(after[1:], after[:1])
			} else {
				value, source = fetchToken(after, space+">")
			}
		}
		attributes[strings.ToLower(name)] = value
	}
	return attributes, strings.TrimPrefix(source, ">")
}

// fetchClosingTag finds the end of an element whose content is not markup.
func fetchClosingTag(source, name string) int {
	for at := 0; ; at += len("</") {
		next := strings.Index(source[at:], "</")
		if next < 0 {
			return len(source)
		}
		if at += next; strings.EqualFold(headOf(source[at+len("</"):], len(name)), name) {
			return at
		}
	}
}

// skip passes over menus, pictures and what is hidden. Only elements that must be closed can start that.
func (p *fetchPage) skip(name string, closing bool, attributes map[string]string) bool {
	_, hidden := attributes["hidden"]
	switch opens := !closing && attributes["/"] == ""; {
	case p.skips > 0 && name == p.skipTag && closing:
		p.skips--
		return true
	case p.skips > 0 && name == p.skipTag && opens:
		p.skips++
	case p.skips == 0 && opens && (fetchOneOf(name, "nav svg template select") ||
		(hidden || attributes["role"] == "navigation") && fetchOneOf(name, "div span section aside ul form")):
		p.skipTag, p.skips = name, 1
	}
	return p.skips > 0
}

func (p *fetchPage) element(name string, closing bool, attributes map[string]string) {
	step := 1
	if closing {
		step = -1
	}
	switch name {
	case "h1", "h2", "h3", "h4", "h5", "h6":
		p.line(2, closing, strings.Repeat("#", int(name[1]-'0'))+" ")
	case "li":
		p.line(1, closing, strings.Repeat("  ", min(max(p.lists-1, 0), 8))+"- ")
	case "ul", "ol":
		p.lists = max(p.lists+step, 0)
		p.line(1, closing, "")
	case "tr", "table":
		p.cells = 0
		p.line(1, closing, "")
	case "td", "th":
		if !closing {
			p.cell()
		}
	case "p", "blockquote", "section", "article", "hr", "dl":
		p.block(2)
	case "br", "div", "dt", "dd", "header", "footer", "aside", "form", "caption", "figure", "figcaption", "summary":
		p.block(1)
	case "main":
		if p.block(2); closing {
			p.main[1] = len(p.out)
		} else if p.main[1] == 0 {
			p.main[0] = len(p.out)
		}
	case "pre":
		p.line(1, closing, "")
		p.write("```")
		p.pre, p.breaks = max(p.pre+step, 0), 1
	case "sup":
		if p.lead = strings.TrimSuffix(p.lead, "^"); !closing {
			p.lead += "^" // or 10² would read as 102
		}
	case "img":
		p.text(" " + attributes["alt"] + " ")
	case "base":
		if base, err := p.base.Parse(attributes["href"]); err == nil && len(base.String()) < 2000 {
			p.base = base
		}
	case "a":
		p.anchor(strings.TrimSpace(html.UnescapeString(attributes["href"])))
	}
}

// line asks for a new line. After an opening tag it starts with lead.
func (p *fetchPage) line(breaks int, closing bool, lead string) {
	if p.lead, p.breaks = lead, max(p.breaks, breaks); closing {
		p.lead = ""
	}
}

// block is line, except that a paragraph which opens an item or a cell stays with it.
func (p *fetchPage) block(breaks int) {
	if !p.inCell && strings.TrimSpace(p.lead) == "" {
		p.line(breaks, false, "")
	}
}

func (p *fetchPage) cell() {
	if p.cells++; p.cells > 1 {
		p.breaks, p.lead = 0, " "
	}
	p.write("|")
	p.lead, p.inCell = " ", true
}

// anchor ends the open link, and starts one if there is somewhere to go.
func (p *fetchPage) anchor(href string) {
	if p.linkText {
		p.out = append(p.out, "]("+p.link+")"...)
	}
	p.link, p.linkText = "", false
	if href == "" || href[0] == '#' || p.pre > 0 {
		return
	}
	if target, err := p.base.Parse(href); err == nil && fetchOneOf(target.Scheme, "http https mailto") {
		p.link = target.String()
	}
}

func (p *fetchPage) text(raw string) {
	if p.skips > 0 {
		return
	}
	text := html.UnescapeString(raw)
	if p.pre > 0 {
		if text = strings.ReplaceAll(text, "\r\n", "\n"); p.breaks > 0 {
			text = strings.TrimPrefix(text, "\n")
		}
		p.write(text)
		return
	}
	words := strings.Join(strings.Fields(text), " ")
	if strings.TrimLeftFunc(text, unicode.IsSpace) != text {
		p.space()
	}
	if words == "" {
		return
	}
	if p.link != "" && !p.linkText {
		p.lead, p.linkText = p.lead+"[", true
	}
	if p.write(words); strings.TrimRightFunc(text, unicode.IsSpace) != text {
		p.space()
	}
}

func (p *fetchPage) space() {
	if p.breaks == 0 {
		p.lead = cmp.Or(p.lead, " ")
	}
}

func (p *fetchPage) write(text string) {
	if text == "" {
		return
	}
	if p.breaks > 0 && len(p.out) > 0 && p.out[len(p.out)-1] == '\n' {
		p.breaks--
	}
	p.out = append(p.out, "\n\n"[:p.breaks]+p.lead+text...)
	p.breaks, p.lead, p.inCell = 0, "", false
}
