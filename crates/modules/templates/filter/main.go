package main

func handler(event Event, context *Context) ([]Event, error) {
	if event["level"] == context.Config["level"] {
		return nil, nil
	}
	return []Event{event}, nil
}

func main() { Serve(Module{Handler: handler}) }
