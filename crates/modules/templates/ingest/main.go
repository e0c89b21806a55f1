package main

func read(context *Context, yield func(...Event)) error {
	count, _ := Float(context.Config["count"])
	for number := 1; number <= int(count); number++ {
		yield(Event{"number": number})
	}
	return nil
}

func main() { Serve(Module{Read: read}) }
