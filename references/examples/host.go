//go:build ignore

// A host program, in the place of main*.go: two agents side by side, with a typed tool, a hook and events.
package main

import (
	"context"
	"fmt"
	"log"
	"sync"
)

type stockArgs struct {
	Item string `json:"item" help:"what to count"`
}

func main() {
	var shops sync.WaitGroup
	for shop, stock := range map[string]map[string]int{"north": {"tea": 3}, "south": {"tea": 8}} {
		shops.Go(func() {
			agent := check(NewAgent(check(LoadConfig(shop, nil)))) // each has its own folder
			defer agent.Close()
			agent.AddTool(NewTool("stock", "Count an item in stock.", func(_ context.Context, _ *Session, args stockArgs) (int, error) {
				return stock[args.Item], nil
			}))
			agent.AddHooks(Hooks{BeforeTool: func(_ context.Context, call *Call) error {
				log.Println(shop, "calls", call.Name)
				return nil // an error would block the call
			}})
			session := check(agent.Open(context.Background(), SessionOptions{}))
			session.Listen(func(e Event) { fmt.Print(plainText(e.Data.MessageDelta)) })
			log.Printf("%s: %s", shop, check(session.Ask(context.Background(), "How much tea is left?")).Answer)
		})
	}
	shops.Wait()
}

func check[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}
