package main

func create(context *Context) (Handler, error) {
	threshold, _ := Float(context.Config["threshold"])
	return func(event Event, _ *Context) ([]Event, error) {
		if metric, isNumber := Float(event["metric"]); isNumber && metric > threshold {
			return []Event{event}, nil
		}
		return nil, nil
	}, nil
}

func main() { Serve(Module{Create: create}) }
