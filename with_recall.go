// Tools with which the model looks over what it has: list_skills, memory_recent and memory_clear.

package main

import (
	"cmp"
	"context"
	"fmt"
	"strings"
)

func init() {
	register(Addon{Name: "recall", Setup: func(a *Agent) error {
		a.OfferTool(NewTool("list_skills", "List the skills, or search them.", recallSkills))
		if a.Memory != nil {
			forget := NewTool("memory_clear", "Forget everything in long-term memory.", recallClear)
			forget.AlwaysAsk = true
			a.OfferTool(NewTool("memory_recent", "Show the latest memories.", recallRecent), forget)
		}
		return nil
	}})
}

func recallSkills(_ context.Context, s *Session, args struct {
	Query string `json:"query,omitempty" help:"keywords"`
}) (string, error) {
	skills := s.Skills.Offered()
	if strings.TrimSpace(args.Query) != "" {
		skills = recallSearch(skills, args.Query)
	}
	var lines []string
	for _, skill := range skills {
		lines = append(lines, skill.Name+": "+oneLine(skill.Description, 1024))
	}
	return cmp.Or(strings.Join(lines, "\n"), "no skill was found"), nil
}

// recallSearch ranks skills as memory_search ranks memos, and returns the best.
func recallSearch(skills Skills, query string) Skills {
	const most = 10
	var memos []*Memo
	for _, skill := range skills {
		memos = append(memos, &Memo{Key: skill.Name, Value: skill.Description})
	}
	scores := scoreTerms(memos, query)
	scoreSubstrings(memos, query, scores) // so that "chart" finds "charts"
	return bestScored(skills, scores, most)
}

func recallRecent(_ context.Context, s *Session, args struct {
	Limit int `json:"limit" default:"10" min:"1"`
}) (string, error) {
	memos := s.Agent.Memory.Recent()
	return cmp.Or(listMemos(memos[:min(len(memos), args.Limit)]), "memory is empty"), nil
}

func recallClear(_ context.Context, s *Session, _ struct{}) (string, error) {
	deleted, err := s.Agent.Memory.Delete(keysOf(s.Agent.Memory.Recent())...)
	return fmt.Sprintf("memory is empty; keys deleted: %d", deleted), err
}
