//go:build ignore

// A host program that feeds a session an outside event, steers the turn, and ends it at a chosen tool.
package main

import (
	"context"
	"fmt"
	"log"
)

func main() {
	agent := check(NewAgent(check(LoadConfig(".", nil))))
	defer agent.Close()
	agent.Approve = []string{"memory_del"} // the session has no channel to ask on, so the answer is no
	agent.AddHooks(StopAfter("memory_set"))
	session := check(agent.Open(context.Background(), SessionOptions{}))
	session.Listen(func(e Event) {
		if e.Type == EventResult && e.Data.Status == "rejected" {
			session.Steer("Keep the backups. Just save a report.") // it lands before the next request
		}
	})

	alarm := check(session.Send(Input{Text: "The disk is 95% full.", Source: "monitor", Priority: PriorityHigh}))
	last := check(session.Ask(context.Background(), "That is all for today.")) // it waits its turn
	fmt.Println(plainText(alarm.Answer + "\n" + last.Answer))
}

func check[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}
