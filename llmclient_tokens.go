// Estimating tokens without a tokeniser. The agent corrects the estimate from what the server reports.

package main

import "strings"

// estimateTokens weighs each byte by its kind. Dividing by four would undercount a table of numbers threefold.
func estimateTokens(text string) int {
	twentieths, previous := 0, byte(0)
	for _, b := range []byte(text) {
		switch {
		case b >= 0x80:
			twentieths += 7
		case b >= '0' && b <= '9':
			twentieths += 20
		case b == ' ' || b == previous:
			twentieths += 2
		case b|0x20 >= 'a' && b|0x20 <= 'z':
			twentieths += 5
		default:
			twentieths += 14
		}
		previous = b
	}
	return twentieths / 20
}

func (m *Message) tokens() int {
	const markers, image = 5, 800
	n := markers + estimateTokens(m.Text) + estimateTokens(m.Note) + image*len(m.Images)
	for _, call := range m.Calls {
		if !call.Inline {
			n += 2*markers + estimateTokens(string(call.Args))
		}
	}
	return n
}

// fewestTokens is a count that no tokeniser goes below: one a word, and one for three Chinese characters.
func fewestTokens(messages []*Message) (n int) {
	for _, m := range messages {
		for word := range strings.FieldsSeq(m.Text) {
			n += max(1, (len(word)-len([]rune(word)))/6)
		}
	}
	return n
}

// bytesForTokens returns about how many bytes of this text make up so many tokens.
func bytesForTokens(text string, tokens int) int {
	return int(float64(len(text)) * min(1, float64(tokens)/float64(estimateTokens(text)+1)))
}
