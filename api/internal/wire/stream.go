package wire

import (
	"bytes"
	"encoding/json"
	"sync"

	"github.com/gin-gonic/gin"
)

// Stream writes either server-sent events, each with its data on one line, or newline-delimited JSON.
// The HTTP status goes out with the first write.
type Stream struct {
	c           *gin.Context
	pending     bytes.Buffer
	open, lines bool
}

// Data sends an event with no name.
func (s *Stream) Data(value any) {
	s.pending.WriteString("data: ")
	if err := s.encode(value); err != nil {
		s.pending.WriteString(`{"error":{"type":"server_error","message":"the engine sent a number that JSON cannot hold"}}` + "\n")
	}
	s.pending.WriteByte('\n')
}

// Line sends a value as a line of newline-delimited JSON. Do not mix lines and events in one stream.
func (s *Stream) Line(value any) {
	s.lines = true
	if err := s.encode(value); err != nil {
		s.pending.WriteString(`{"error":"the engine sent a number that JSON cannot hold"}` + "\n")
	}
}

func (s *Stream) encode(value any) error {
	encoder := json.NewEncoder(&s.pending)
	encoder.SetEscapeHTML(false)
	return encoder.Encode(value)
}

// Lines answers with each value that work sends, at once, as a [Stream.Line]. An error is the last line or, if there
// has been none, the whole reply. send is safe for concurrent use until work returns.
func Lines(c *gin.Context, work func(send func(any)) error) {
	var sending sync.Mutex
	s := &Stream{c: c}
	send := func(value any) {
		sending.Lock()
		defer sending.Unlock()
		s.Line(value)
		s.flush()
	}
	if err := work(send); err != nil && s.open {
		_, body := ExchangeOf(c).Errors(ExchangeOf(c).failure(err))
		send(body)
	} else if err != nil {
		Fail(c, err)
	}
}

// EventType is embedded in the data of a named event, which repeats the event's name as its type.
type EventType struct {
	Type string `json:"type"`
}

func (e EventType) eventName() string { return e.Type }

// Event is a struct that embeds [EventType].
type Event interface{ eventName() string }

// Event sends a named event.
func (s *Stream) Event(e Event) {
	s.pending.WriteString("event: " + e.eventName() + "\n")
	s.Data(e)
}

// Done sends the line that ends OpenAI's chunk streams.
func (s *Stream) Done() { s.pending.WriteString("data: [DONE]\n\n") }

// Comment sends a line that clients ignore, so that proxies keep the connection.
func (s *Stream) Comment() { s.pending.WriteString(": keep-alive\n\n") }

// Begin sends the status, for a dialect that has no event to open with.
func (s *Stream) Begin() {
	if !s.open {
		s.start()
		s.c.Writer.Flush()
	}
}

func (s *Stream) start() {
	writeRateLimits(s.c)
	header := s.c.Writer.Header()
	if header.Set("Content-Type", "text/event-stream"); s.lines {
		header.Set("Content-Type", "application/x-ndjson")
	}
	header.Set("Cache-Control", "no-cache")
	header.Set("X-Accel-Buffering", "no")
	s.open = true
}

// flush reports whether there was anything to write. If the write fails, net/http cancels the request.
func (s *Stream) flush() bool {
	if s.pending.Len() == 0 {
		return false
	}
	if !s.open {
		s.start()
	}
	_, _ = s.pending.WriteTo(s.c.Writer)
	s.c.Writer.Flush()
	return true
}
