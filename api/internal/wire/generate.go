package wire

import (
	"time"

	"github.com/gin-gonic/gin"

	"github.com/tacho/tacho/core/infer"
	"github.com/tacho/tacho/sdk"
)

// keepAlive is the longest that a stream stays silent. A stream sends its HTTP status with its first event, so that an
// early error can have its own status, and this also bounds that delay.
const keepAlive = 15 * time.Second

// Meta holds what identifies a reply: the request's id, the model and the time.
type Meta struct {
	ID, Model string
	Created   int64
	tier      sdk.Opt[sdk.Priority]
}

// Encoder writes one request's events and reply in a dialect.
type Encoder interface {
	// Whole returns the body of a reply that is not streamed.
	Whole(*infer.Reply) any
	// The other methods write to a stream. Idle is called after [keepAlive] of silence, and either End or Fail comes last.
	Event(*Stream, infer.Event)
	Idle(*Stream)
	End(*Stream, *infer.Reply)
	Fail(*Stream, *Failure)
}

// EarlyFailer is an Encoder that reports some failures in the stream even before it has begun.
type EarlyFailer interface{ FailsInStream(*Failure) bool }

// Dialect translates a request. The meta's Model is filled in before the encoder is used.
type Dialect func(body Object, meta *Meta) (*infer.Request, Encoder)

// Generate returns the handler of a route that generates text, streamed or whole.
func Generate(service *infer.Service, dialect Dialect) gin.HandlerFunc {
	return func(c *gin.Context) {
		body := ReadBody(c)
		GenerateFrom(c, service, body, body.Get("stream").Bool(), dialect)
	}
}

// GenerateFrom is the handler of [Generate], for a route that looks at the body first.
func GenerateFrom(c *gin.Context, service *infer.Service, body Object, streamed bool, dialect Dialect) {
	call := ExchangeOf(c).Call
	meta := &Meta{ID: call.ID, Created: call.Arrived.Unix()}
	meta.tier = ReadPriority(body, &call)
	request, encoder := dialect(body, meta)
	readPeerKeys(body, request)
	if err := body.Err(); err != nil {
		Reject(service, call, body, err)
		Fail(c, err)
		return
	}
	run, err := service.Start(c.Request.Context(), call, request)
	if err != nil {
		Fail(c, err)
		return
	}
	if meta.Model = run.Model; streamed {
		stream(c, run, encoder)
	} else {
		whole(c, run, encoder)
	}
}

// Reject records a request whose body is invalid. The record names no model if the body could not be read, or if its
// model is not a string.
func Reject(service *infer.Service, call infer.Call, body Object, err error) {
	var model *string
	if v := body.Peek("model"); len(body.keys) > 0 && (v.IsString() || !v.IsSet()) {
		model = new(v.Text())
	}
	service.Reject(call, model, err)
}

func whole(c *gin.Context, run *infer.Run, encoder Encoder) {
	for ended := false; !ended; {
		<-run.Ready()
		_, ended = run.Take()
	}
	if reply, err := run.Reply(); err != nil {
		Fail(c, err)
	} else {
		Succeed(c, encoder.Whole(reply))
	}
}

func stream(c *gin.Context, run *infer.Run, encoder Encoder) {
	s := &Stream{c: c}
	silence := time.NewTimer(keepAlive)
	defer silence.Stop()
	for ended := false; !ended; {
		select {
		case <-silence.C:
			encoder.Idle(s)
		case <-run.Ready():
			var events []infer.Event
			events, ended = run.Take()
			for _, event := range events {
				encoder.Event(s, event)
			}
		}
		if !ended && s.flush() {
			silence.Reset(keepAlive)
		}
	}
	reply, err := run.Reply()
	if err == nil {
		encoder.End(s, reply)
		s.flush()
		return
	}
	failure := ExchangeOf(c).failure(err)
	// Events that arrived together with the failure go out before it.
	if early, ok := encoder.(EarlyFailer); s.flush() || s.open || ok && early.FailsInStream(failure) {
		encoder.Fail(s, failure)
		s.flush()
	} else {
		Fail(c, err)
	}
}
