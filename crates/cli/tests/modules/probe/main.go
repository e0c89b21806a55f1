// Does what each event's `do` says. The other two languages do the same.

package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math"
	"os"
	"time"
)

var (
	hoard   [][]float64
	calls   int
	isSetUp bool
)

func handler(event Event, context *Context) ([]Event, error) {
	calls++
	switch event["do"] {
	case "drop":
		return nil, nil
	case "several":
		return []Event{event, {"part": 2}}, nil
	case "none":
		return []Event{}, nil
	case "envelope":
		return []Event{{"event": Event{"kind": "alert"}}}, nil
	case "text":
		return nil, errors.New("it gave a string in place of an event")
	case "add":
		event["zz"] = true
	case "copy", "rebuild":
		event = maps.Clone(event)
	case "next":
		id, _ := event["id"].(json.Number).Int64()
		event["zz"] = id + 1
	case "count":
		if isSetUp {
			event["zz"] = calls
		}
	case "settings":
		event = Event{"config": context.Config, "env": os.Getenv("MAX_AGE")}
	case "edit":
		delete(event, "gone")
		event["nested"].(Event)["inner"] = "new"
		event["list"] = append(event["list"].([]any), 3)
	case "later":
		time.Sleep(time.Millisecond)
	case "print":
		fmt.Println(`{"count":0}`, os.Getenv("API_TOKEN"))
	case "measure":
		level, _ := Float(event["level"])
		context.Metrics.Count("seen", 2, "kind", `a"b`)
		context.Metrics.Gauge("level", level)
		context.Metrics.Time("work", time.Second/4)
	case "throw":
		panic("no good: " + os.Getenv("API_TOKEN")) // throw
	case "spin":
		for {
			time.Sleep(time.Second) // spin
		}
	case "hoard":
		for {
			hoard = append(hoard, make([]float64, 100_000)) // hoard
		}
	case "die":
		os.Exit(7)
	}
	return []Event{event}, nil
}

func add(event Event, context *Context) ([]Event, error) {
	if event["do"] != nil {
		return handler(event, context)
	}
	sum, _ := Float(context.State["sum"])
	n, _ := Float(event["n"])
	context.State["sum"] = sum + n
	return []Event{{"sum": sum + n}}, nil
}

func write(events []Event, _ *Context) error {
	line := []any{"wrote"}
	for _, event := range events {
		if event["do"] == "throw" {
			return errors.New("refused")
		}
		line = append(line, event["n"])
	}
	if events[0]["do"] == "outage" {
		if calls++; calls < 5 {
			return fmt.Errorf("down: %w", ErrRetry)
		}
	}
	fmt.Println(line...)
	return nil
}

func read(context *Context, yield func(...Event)) error {
	yield(Event{"n": uint64(math.MaxUint64)})
	yield(Event{"n": 2}, Event{"n": 3})
	if context.Config["fails"] == true {
		return errors.New("dried up")
	}
	return nil
}

func main() {
	module := map[string]Module{
		"handler": {Handler: handler},
		"factory": {Create: func(*Context) (Handler, error) { return add, nil }},
		"sink":    {Write: write},
		"source":  {Read: read},
	}[os.Getenv("ROLE")]
	module.Setup = func(*Context) error { isSetUp = true; return nil }
	module.Teardown = func(*Context) error { fmt.Println("stopped"); return nil }
	Serve(module)
}
