package ollama

import (
	"math"
	"strings"
	"time"

	"github.com/gin-gonic/gin"

	"github.com/tacho/tacho/api/internal/wire"
	"github.com/tacho/tacho/core/infer"
	"github.com/tacho/tacho/sdk"
)

// topLevelKeys belong at the top of a request. Ollama ignores them among the options, where some apps repeat them.
var topLevelKeys = strings.Fields(`model messages tools prompt suffix system template context raw images format stream think keep_alive
	logprobs top_logprobs input truncate dimensions`)

// readBody lifts the options to the top, where every dialect has its samplers, and gives the call its keep_alive.
// Nothing reads the options with which Ollama loads a model, such as num_ctx and num_gpu.
func readBody(c *gin.Context) wire.Object {
	body := wire.ReadBody(c)
	// PHP writes an empty object as an array.
	if !body.Get("options").IsBlank() {
		body.Lift("options", topLevelKeys...)
	}
	wire.ExchangeOf(c).KeepAlive = readKeepAlive(body.Get("keep_alive"))
	return body
}

// readKeepAlive takes seconds, or a duration with its unit. A negative one, or one that overflows, means for ever.
func readKeepAlive(v wire.Value) sdk.Opt[time.Duration] {
	if v.IsString() {
		d, err := time.ParseDuration(v.Text())
		if err != nil {
			v.Fail(`must be a number of seconds or a duration such as "10m", not %.40q`, v.Text())
		}
		return sdk.Some(d)
	}
	seconds, asked := v.Float(math.Inf(-1), math.Inf(1)).Get()
	switch ns := seconds * float64(time.Second); {
	case !asked:
		return sdk.Opt[time.Duration]{}
	case ns < 0 || ns >= math.MaxInt64:
		return sdk.Some(time.Duration(-1))
	default:
		return sdk.Some(time.Duration(ns))
	}
}

// readCommon reads what /api/chat and /api/generate share.
func readCommon(body wire.Object) *infer.Request {
	r := wire.ReadCommon(body)
	// Only a positive number is a limit.
	if n, set := body.Get("num_predict").Int(-1<<53, 1<<53).Get(); set {
		if r.MaxTokens = sdk.Some(n); n <= 0 {
			r.MaxTokens = sdk.Some(-1)
		}
	}
	if alternatives := body.Get("top_logprobs").Int(0, wire.MaxTopLogprobs).Or(0); body.Get("logprobs").Bool() {
		r.Logprobs = sdk.Some(alternatives)
	}
	switch format := body.Get("format"); {
	case format.IsBlank():
	case !format.IsString():
		wire.ReadFormat(r, format.Holding(`{"type":"json_object","schema":`+string(format.RawObject())+`}`), false)
		r.PrefersStrict = true // Ollama writes no undeclared key, and skips the keywords that it lacks.
	case format.Text() == "json":
		wire.ReadFormat(r, format.Holding(`{"type":"json_object"}`), false)
	default:
		format.Fail(`must be "json" or a JSON schema, not %.40q`, format.Text())
	}
	if debug := body.Get("_debug_render_only"); debug.Bool() {
		debug.Unsupported("is not supported: /apply-template shows a chat's prompt")
	}
	return r
}

// newChat is [wire.NewChat], and also reads Ollama's key think.
func newChat(body wire.Object, list wire.Value, messages []sdk.Message, tools *wire.Tools) *sdk.Chat {
	const maxLevelBytes = 32
	c := wire.NewChat(body, list, messages, tools)
	switch think := body.Get("think"); {
	case think.IsBlank():
	case think.IsString():
		if c.Effort = think.Text(); len(c.Effort) > maxLevelBytes {
			think.Fail("must be true, false or a level such as low, medium or high")
		}
	case !think.Bool():
		c.Effort = "none"
	case c.Effort == "":
		c.Effort = infer.SomeEffort
	}
	return c
}

// readContent puts the images before the text, as Ollama does.
func readContent(images, text wire.Value, fromTool bool) []sdk.Part {
	content := wire.Content{FromTool: fromTool}
	images.Each(wire.MaxParts, content.AddImage)
	content.Read(text, nil)
	return content.Parts()
}
