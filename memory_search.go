// Ranked search of the long-term store: BM25 over keys and values, then plain substrings.
//
// There is no index. A process searches a few times, and building one costs more than fifty passes over the terms.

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
	memos := m.live()
	scores := scoreTerms(memos, query)
	if !slices.ContainsFunc(scores, func(score float64) bool { return score > 0 }) {
		scoreSubstrings(memos, query, scores)
	}
	return bestScored(memos, scores, limit)
}

// bestScored returns up to limit of the items that scored, the best first, and the earlier of two equals.
func bestScored[T any](items []T, scores []float64, limit int) (found []T) {
	var best []int // sorted, and never longer than limit
	for i, score := range scores {
		if score > 0 {
			at, _ := slices.BinarySearchFunc(best, score, func(j int, score float64) int { return cmp.Compare(score, scores[j]) })
			best = slices.Insert(best, at, i)
			best = best[:min(len(best), limit)]
		}
	}
	for _, i := range best {
		found = append(found, items[i])
	}
	return found
}

// A posting says how often a term is in a memo.
type posting struct{ memo, count int }

func scoreTerms(memos []*Memo, query string) []float64 {
	const k1, b = 1.2, 0.75 // the usual constants
	postings, meanLength := findTerms(memos, query)
	scores := make([]float64, len(memos))
	for _, list := range postings {
		rarity := math.Log(1 + (float64(len(memos)-len(list))+0.5)/(float64(len(list))+0.5))
		for _, p := range list {
			count, length := float64(p.count), float64(len(memos[p.memo].terms))
			scores[p.memo] += rarity * count * (k1 + 1) / (count + k1*(1-b+b*length/meanLength))
		}
	}
	return scores
}

// findTerms returns the postings of each term of the query, and the mean length of a memo.
func findTerms(memos []*Memo, query string) (postings [][]posting, meanLength float64) {
	wanted := slices.Compact(slices.Sorted(slices.Values(appendTerms(nil, query))))
	var maybe [1 << 12]bool // by a term's top bits; it spares nearly all of them the lookup
	for _, term := range wanted {
		maybe[term>>52] = true
	}
	postings = make([][]posting, len(wanted))
	var buffer []uint64
	for i, memo := range memos {
		if memo.terms == nil {
			buffer = appendTerms(appendTerms(buffer[:0], memo.Key), memo.Value)
			memo.terms = slices.Clone(buffer)
		}
		meanLength += float64(len(memo.terms)) / float64(len(memos))
		for _, term := range memo.terms {
			if !maybe[term>>52] {
				continue
			}
			if at, found := slices.BinarySearch(wanted, term); found {
				postings[at] = countIn(postings[at], i)
			}
		}
	}
	return postings, meanLength
}

func countIn(list []posting, memo int) []posting {
	if len(list) == 0 || list[len(list)-1].memo != memo {
		list = append(list, posting{memo: memo})
	}
	list[len(list)-1].count++
	return list
}

func scoreSubstrings(memos []*Memo, query string, scores []float64) {
	const most = 32 // each word is a pass over all the text, and a query may be a whole pasted message
	words := strings.Fields(strings.ToLower(query))
	for i, memo := range memos {
		key, value := strings.ToLower(memo.Key), strings.ToLower(memo.Value)
		for _, word := range words[:min(len(words), most)] {
			if strings.Contains(value, word) || strings.Contains(key, word) {
				scores[i]++
			}
		}
	}
}

// appendTerms adds a hash of each word, in lower case. Scripts written without spaces give each character and each pair.
func appendTerms(terms []uint64, text string) []uint64 {
	extend := func(hash uint64, r rune) uint64 { return (hash>>32 ^ hash ^ uint64(r)) * 0x9e3779b97f4a7c15 }
	var word, previous uint64 // the word so far; the last character, if it was of such a script
	for _, r := range text {
		letter, unspaced := rune(0), false
		if r <= unicode.MaxASCII {
			letter = asciiLetters[r]
		} else if unspaced = isUnspaced(r); !unspaced {
			letter = wordLetter(r)
		}
		if letter != 0 {
			word, previous = extend(word, letter), 0
			continue
		} else if word != 0 {
			terms, word = append(terms, word), 0
		}
		if !unspaced {
			previous = 0
			continue
		} else if previous != 0 {
			terms = append(terms, extend(previous, r))
		}
		previous = extend(0, r)
		terms = append(terms, previous)
	}
	if word != 0 {
		return append(terms, word)
	}
	return terms
}

func isUnspaced(r rune) bool {
	return r > 0xdff && unicode.In(r, unicode.Han, unicode.Hiragana, unicode.Katakana, unicode.Hangul, unicode.Thai)
}

// wordLetter returns r in lower case, or 0 if it is no part of a word.
func wordLetter(r rune) rune {
	if unicode.IsLetter(r) || unicode.IsDigit(r) || unicode.IsMark(r) {
		return unicode.ToLower(r)
	}
	return 0
}

var asciiLetters = func() (letters [unicode.MaxASCII + 1]rune) {
	for r := range letters {
		letters[r] = wordLetter(rune(r))
	}
	return letters
}()
