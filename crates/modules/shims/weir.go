// This file speaks weir's batch protocol, so that main.go need not. It needs no edits.

package main

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"iter"
	"math"
	"net"
	"os"
	"os/signal"
	"reflect"
	"runtime"
	"runtime/debug"
	"strings"
	"sync"
	"syscall"
	"time"
)

const (
	protocolVersion = 1
	maxSeries       = 1000
)

// Event holds its numbers as json.Number, so that none is rounded.
type Event = map[string]any

// Handler returns the events that take the place of one. An error or a panic rejects that one.
type Handler func(event Event, context *Context) ([]Event, error)

// Module has the functions that weir calls. Leave out those that are not needed.
type Module struct {
	Handler Handler
	// Create makes a handler with a state of its own.
	Create   func(context *Context) (Handler, error)
	Write    func(events []Event, context *Context) error
	Read     func(context *Context, yield func(...Event)) error
	Setup    func(context *Context) error
	Teardown func(context *Context) error
}

// Context is what weir gives a module.
type Context struct {
	Name   string
	Config map[string]any
	// State outlasts a restart, as JSON. Only what Create has made has one.
	State   map[string]any
	Metrics *Metrics
}

// ErrRetry, wrapped in an error of Write, holds the events until the cause has passed. So does a network error.
var ErrRetry = errors.New("try again")

// Float gives the value of a number in an event, a setting or a state.
func Float(value any) (float64, bool) {
	switch number := value.(type) {
	case json.Number:
		float, err := number.Float64()
		return float, err == nil
	case float64:
		return number, true
	case int:
		return float64(number), true
	}
	return 0, false
}

// Metrics are shown in a node's /metrics. Labels are given as name, value, name, value.
type Metrics struct {
	lock    sync.Mutex
	known   map[string]bool
	changed map[string]*measure
}

type measure struct {
	Kind   string            `json:"kind"`
	Name   string            `json:"name"`
	Labels map[string]string `json:"labels"`
	Value  float64           `json:"value"`
	Count  int               `json:"count"`
}

// Count adds to a counter.
func (m *Metrics) Count(name string, amount float64, labels ...string) {
	m.record("counter", name, amount, labels)
}

// Gauge sets a gauge.
func (m *Metrics) Gauge(name string, level float64, labels ...string) {
	m.record("gauge", name, level, labels)
}

// Time adds one run to a timer.
func (m *Metrics) Time(name string, took time.Duration, labels ...string) {
	m.record("timer", name, took.Seconds(), labels)
}

func (m *Metrics) record(kind, name string, value float64, labels []string) {
	m.lock.Lock()
	defer m.lock.Unlock()
	key := fmt.Sprintf("%s %q %q", kind, name, labels)
	if math.IsNaN(value) || math.IsInf(value, 0) || (value < 0 && kind != "gauge") {
		panic(fmt.Sprintf("the %s %s cannot take %v", kind, name, value))
	}
	if !m.known[key] && len(m.known) >= maxSeries {
		panic(fmt.Sprintf("a module may have up to %d series of metrics", maxSeries))
	}
	m.known[key] = true
	series := m.changed[key]
	if series == nil {
		series = &measure{Kind: kind, Name: name, Labels: map[string]string{}}
		for index := 1; index < len(labels); index += 2 {
			series.Labels[labels[index-1]] = labels[index]
		}
		m.changed[key] = series
	}
	if kind == "gauge" {
		series.Value = 0
	}
	series.Value += value
	series.Count++
}

func (m *Metrics) drain() (measures []*measure) {
	m.lock.Lock()
	defer m.lock.Unlock()
	for _, series := range m.changed {
		measures = append(measures, series)
	}
	clear(m.changed)
	return measures
}

type request struct {
	Op       string
	Count    int
	Name     string
	Config   map[string]any
	Instance uint64
	State    map[string]any
	Release  []uint64
}

type reply struct {
	Protocol  int        `json:"protocol,omitempty"`
	Exports   []string   `json:"exports,omitempty"`
	Unordered bool       `json:"unordered,omitempty"`
	Count     int        `json:"count"`
	State     any        `json:"state,omitempty"`
	Metrics   []*measure `json:"metrics,omitempty"`
	Error     string     `json:"error,omitempty"`
	Retry     bool       `json:"retry,omitempty"`
}

type instance struct {
	handler Handler
	context *Context
}

type server struct {
	Module
	context   Context
	instances map[uint64]instance
	next      func() ([]Event, bool)
	readError error
	answers   bytes.Buffer
}

// traced is an error with the place that it came from.
type traced struct {
	error
	trace string
}

func (t traced) Unwrap() error { return t.error }

// guard turns a panic of function into an error. One that it returns is placed where it begins.
func guard(function any, call func() error) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = traced{fmt.Errorf("panic: %v", cause), string(debug.Stack())}
		}
	}()
	if err = call(); err != nil {
		start := reflect.ValueOf(function).Pointer()
		file, line := runtime.FuncForPC(start).FileLine(start)
		return traced{err, fmt.Sprintf("%s:%d", file, line)}
	}
	return nil
}

func describe(err error) string {
	var place traced
	errors.As(err, &place)
	return strings.ReplaceAll(err.Error(), "\n", " ") + "\n" + place.trace
}

func (s *server) answer(value any) error { return json.NewEncoder(&s.answers).Encode(value) }

func (s *server) load(asked request, out *reply) {
	s.context.Name, s.context.Config = asked.Name, asked.Config
	s.instances[0] = instance{s.Handler, &s.context}
	out.Protocol, out.Unordered = protocolVersion, true
	functions := reflect.ValueOf(s.Module)
	for index := range functions.NumField() {
		if !functions.Field(index).IsNil() {
			out.Exports = append(out.Exports, strings.ToLower(functions.Type().Field(index).Name))
		}
	}
}

func (s *server) handle(asked request, events []Event, out *reply) error {
	for _, id := range asked.Release {
		delete(s.instances, id)
	}
	own, isMade := s.instances[asked.Instance]
	if !isMade {
		context := s.context
		if context.State = asked.State; context.State == nil {
			context.State = map[string]any{}
		}
		own.context = &context
		if err := guard(s.Create, func() (err error) { own.handler, err = s.Create(&context); return }); err != nil {
			return err
		}
		s.instances[asked.Instance] = own
	}
	for _, event := range events {
		err := guard(own.handler, func() error {
			results, err := own.handler(event, own.context)
			if err != nil {
				return err
			}
			return s.answer(results)
		})
		if err != nil {
			_ = s.answer(describe(err))
		}
	}
	if out.Count = len(events); asked.Instance != 0 {
		out.State = own.context.State
	}
	return nil
}

func (s *server) read(out *reply) error {
	if s.next == nil {
		s.next, _ = iter.Pull(func(yield func([]Event) bool) {
			s.readError = guard(s.Read, func() error {
				return s.Read(&s.context, func(events ...Event) { yield(events) })
			})
		})
	}
	events, hasMore := s.next()
	if !hasMore {
		return s.readError
	}
	out.Count = 1
	return s.answer(events)
}

func (s *server) write(events []Event) error {
	if s.Write != nil {
		return guard(s.Write, func() error { return s.Write(events, &s.context) })
	}
	for _, event := range events {
		if err := guard(s.Handler, func() error { _, err := s.Handler(event, &s.context); return err }); err != nil {
			return err
		}
	}
	return nil
}

func (s *server) serve(asked request, events []Event, out *reply) error {
	switch asked.Op {
	case "load":
		s.load(asked, out)
	case "setup":
		return guard(s.Setup, func() error { return s.Setup(&s.context) })
	case "teardown":
		return guard(s.Teardown, func() error { return s.Teardown(&s.context) })
	case "events":
		return s.handle(asked, events, out)
	case "write":
		return s.write(events)
	case "read":
		return s.read(out)
	}
	return nil
}

// watch ends the process with a trace when weir asks where it hangs.
func watch() {
	asked := make(chan os.Signal, 1)
	signal.Notify(asked, os.Interrupt)
	<-asked
	trace := make([]byte, 32<<10)
	_, _ = os.Stderr.Write(trace[:runtime.Stack(trace, true)])
	os.Exit(1)
}

// Serve runs the module until weir is done with it.
func Serve(module Module) {
	go watch()
	syscall.CloseOnExec(3)
	socket := os.NewFile(3, "weir")
	decoder := json.NewDecoder(bufio.NewReaderSize(socket, 64<<10))
	decoder.UseNumber()
	s := server{Module: module, instances: map[uint64]instance{}}
	s.context.Metrics = &Metrics{known: map[string]bool{}, changed: map[string]*measure{}}
	for {
		var asked request
		if decoder.Decode(&asked) != nil {
			return
		}
		events := make([]Event, asked.Count)
		for index := range events {
			if decoder.Decode(&events[index]) != nil {
				return
			}
		}
		var out reply
		err := s.serve(asked, events, &out)
		if err == nil {
			_, err = json.Marshal(out.State)
		}
		if err != nil {
			var network net.Error
			out = reply{Error: describe(err), Retry: errors.Is(err, ErrRetry) || errors.As(err, &network)}
			s.answers.Reset()
		}
		out.Metrics = s.context.Metrics.drain()
		header, _ := json.Marshal(out)
		if _, err := socket.Write(append(append(header, '\n'), s.answers.Bytes()...)); err != nil {
			return
		}
		s.answers.Reset()
	}
}
