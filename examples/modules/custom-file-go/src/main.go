package main

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"time"
)

var file *os.File

func setup(context *Context) (err error) {
	file, err = os.OpenFile(fmt.Sprint(context.Config["path"]), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o666)
	return err
}

func write(events []Event, context *Context) error {
	began := time.Now()
	var lines bytes.Buffer
	for _, event := range events {
		if err := json.NewEncoder(&lines).Encode(event); err != nil {
			return err
		}
	}
	if _, err := lines.WriteTo(file); err != nil {
		return err
	}
	// The events count as delivered once this function returns.
	if err := file.Sync(); err != nil {
		return err
	}
	context.Metrics.Time("write", time.Since(began))
	context.Metrics.Count("written", float64(len(events)))
	return nil
}

func teardown(*Context) error { return file.Close() }

func main() { Serve(Module{Setup: setup, Write: write, Teardown: teardown}) }
