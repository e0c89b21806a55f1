package main

func create(context *Context) (Handler, error) {
	every, _ := Float(context.Config["every"])
	return func(event Event, context *Context) ([]Event, error) {
		before, _ := Float(context.State["seen"])
		seen := int(before) + 1
		context.State["seen"] = seen
		if seen%int(every) != 0 {
			return nil, nil
		}
		event["seen"] = seen
		return []Event{event}, nil
	}, nil
}

func main() { Serve(Module{Create: create}) }
