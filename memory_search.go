// Ranked search of the long-term store: BM25 over keys and values, then plain substrings.

package main

import (
	"cmp"
	"math"
	"slices"
	"strings"
	"unicode"
)

// Search returns up to limit memos, the best match first.
func (m *Memory) Search(query string, limit int) []*Memo {
	defer m.read()()
	if m.index == nil || len(m.index.memos) > 2*len(m.memos)+100 { // or mostly stale
		m.index = &memoryIndex{postings: map[string][]posting{}}
		for _, memo := range m.live() {
			m.index.add(memo)
		}
	}
	scores := m.index.scores(query, len(m.memos))
	if !slices.ContainsFunc(scores, func(score float64) bool { return score > 0 }) {
		m.index.scoreSubstrings(query, scores)
	}
	var best []int // sorted, and never longer than limit
	for i, score := range scores {
		if score > 0 {
			at, _ := slices.BinarySearchFunc(best, score, func(j int, score float64) int { return cmp.Compare(score, scores[j]) })
			best = slices.Insert(best, at, i)
			best = best[:min(len(best), limit)]
		}
	}
	var found []*Memo
	for _, i := range best {
		found = append(found, m.index.memos[i])
	}
	return found
}

// A memoryIndex only grows. Memos that are gone are passed over until it is built anew.
type memoryIndex struct {
	memos    []*Memo
	texts    []string // in lower case
	lengths  []int
	total    int
	postings map[string][]posting
}

type posting struct{ memo, count int32 }

func (x *memoryIndex) add(memo *Memo) {
	if x == nil {
		return
	}
	text, id := strings.ToLower(memo.Key+" "+memo.Value), int32(len(x.memos))
	terms := searchTerms(text)
	for _, term := range terms {
		if list := x.postings[term]; len(list) > 0 && list[len(list)-1].memo == id {
			list[len(list)-1].count++
		} else {
			x.postings[term] = append(list, posting{id, 1})
		}
	}
	x.memos, x.texts, x.lengths, x.total = append(x.memos, memo), append(x.texts, text), append(x.lengths, len(terms)), x.total+len(terms)
}

func (x *memoryIndex) scores(query string, live int) []float64 {
	const k1, b = 1.2, 0.75 // the usual constants
	scores, meanLength := make([]float64, len(x.memos)), float64(x.total)/float64(len(x.memos))
	for _, term := range slices.Compact(slices.Sorted(slices.Values(searchTerms(strings.ToLower(query))))) {
		list := slices.DeleteFunc(x.postings[term], func(p posting) bool { return x.memos[p.memo].gone })
		if list != nil {
			x.postings[term] = list
		}
		rarity := math.Log(1 + (float64(live-len(list))+0.5)/(float64(len(list))+0.5))
		for _, p := range list {
			count := float64(p.count)
			scores[p.memo] += rarity * count * (k1 + 1) / (count + k1*(1-b+b*float64(x.lengths[p.memo])/meanLength))
		}
	}
	return scores
}

func (x *memoryIndex) scoreSubstrings(query string, scores []float64) {
	for word := range strings.FieldsSeq(strings.ToLower(query)) {
		for i, text := range x.texts {
			if !x.memos[i].gone && strings.Contains(text, word) {
				scores[i]++
			}
		}
	}
}

// searchTerms cuts text into words. Scripts written without spaces give each character and each pair.
func searchTerms(text string) (terms []string) {
	word, previous := -1, -1 // where the current word, and the last such character, began
	for i, r := range text + " " {
		unspaced := r > 0xdff && unicode.In(r, unicode.Han, unicode.Hiragana, unicode.Katakana, unicode.Hangul, unicode.Thai)
		inWord := !unspaced && (unicode.IsLetter(r) || unicode.IsDigit(r) || unicode.IsMark(r))
		if inWord && word < 0 {
			word = i
		} else if !inWord && word >= 0 {
			terms, word = append(terms, text[word:i]), -1
		}
		if !unspaced {
			previous = -1
			continue
		}
		end := i + len(string(r))
		if terms = append(terms, text[i:end]); previous >= 0 {
			terms = append(terms, text[previous:end])
		}
		previous = i
	}
	return terms
}
