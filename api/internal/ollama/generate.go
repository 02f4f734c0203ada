package ollama

import (
	"net/http"
	"slices"
	"time"

	"github.com/gin-gonic/gin"

	"github.com/tacho/tacho/api/internal/wire"
	"github.com/tacho/tacho/core/infer"
)

// route holds what differs between /api/chat and /api/generate.
type route struct {
	// inputs are the keys that hold the input. A request with none of them only loads or unloads its model.
	inputs []string
	read   func(wire.Object, *infer.Request)
	chat   bool
}

var (
	chatRoute     = route{[]string{"messages"}, readChat, true}
	generateRoute = route{[]string{"prompt", "suffix", "images"}, readPrompt, false}
)

func generate(service *infer.Service, r route) gin.HandlerFunc {
	return func(c *gin.Context) {
		body := readBody(c)
		name, streamed := body.Get("model").Text(), body.Get("stream").BoolOr(true)
		if body.Err() != nil || slices.ContainsFunc(r.inputs, func(key string) bool { return !body.Peek(key).IsBlank() }) {
			wire.GenerateFrom(c, service, body, streamed, r.translate)
			return
		}
		reason, err := loadOrUnload(c, service, name)
		if err != nil {
			wire.Fail(c, err)
			return
		}
		last := (&encoder{chat: r.chat, model: name, meta: &wire.Meta{}, now: time.Now}).line(delta{})
		last.Done, last.DoneReason = true, reason
		wire.Succeed(c, last)
	}
}

func (r route) translate(body wire.Object, meta *wire.Meta) (*infer.Request, wire.Encoder) {
	request := readCommon(body)
	r.read(body, request)
	return request, &encoder{chat: r.chat, model: request.Model, meta: meta, wantsLogprobs: request.Logprobs.IsSet(), now: time.Now}
}

// loadOrUnload serves a request that has no input, and returns its done_reason.
func loadOrUnload(c *gin.Context, service *infer.Service, name string) (string, error) {
	ctx, call := c.Request.Context(), wire.ExchangeOf(c).Call
	if call.KeepAlive.Or(-1) != 0 {
		err := service.Load(ctx, call, name)
		if err != nil {
			_ = c.Error(err) // The request has no record, so this is its only way into the log.
		}
		return "load", err
	}
	model, err := service.Find(call.Caller, name)
	switch {
	case err != nil:
		return "", err
	case !call.Caller.Admin:
		return "", wire.Refuse(http.StatusForbidden, "unloading a model needs a key with admin = true")
	case model.Config.Pinned:
		return "", wire.Refuse(http.StatusBadRequest, "model %q is pinned in the server's config, so keep_alive does not unload it", model.Name)
	}
	return "unload", model.Unload(ctx)
}
