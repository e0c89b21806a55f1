package main

func handler(event Event, context *Context) ([]Event, error) {
	event["site"] = context.Config["site"]
	return []Event{event}, nil
}

func main() { Serve(Module{Handler: handler}) }
