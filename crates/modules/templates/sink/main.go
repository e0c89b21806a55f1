package main

import (
	"errors"
	"fmt"
)

func write(events []Event, context *Context) error {
	for _, event := range events {
		if _, found := event["message"]; !found {
			return errors.New("an event has no message")
		}
	}
	for _, event := range events {
		fmt.Println(context.Config["prefix"], event["message"])
	}
	context.Metrics.Count("written", float64(len(events)))
	return nil
}

func main() { Serve(Module{Write: write}) }
