package ollama

import (
	"net/http"

	"github.com/gin-gonic/gin"

	"github.com/tacho/tacho/api/internal/wire"
	"github.com/tacho/tacho/core/infer"
)

type progress struct {
	Status    string `json:"status"`
	Digest    string `json:"digest,omitempty"`
	Total     int64  `json:"total,omitempty"`
	Completed int64  `json:"completed,omitempty"`
}

var pulled = progress{Status: "success"}

func pull(service *infer.Service, download Puller) gin.HandlerFunc {
	return func(c *gin.Context) {
		body, caller := wire.ReadBody(c), wire.ExchangeOf(c).Caller
		name, streamed := readName(body), body.Get("stream").BoolOr(true)
		work := func(send func(any)) error {
			// Apps pull their model at each start, with whatever key they have.
			switch _, unknown := service.Find(caller, name); {
			case body.Err() != nil:
				return body.Err()
			case unknown == nil:
			case !caller.Admin:
				return wire.Refuse(http.StatusForbidden, "pulling a model needs a key with admin = true")
			case download == nil:
				return unknown
			default:
				tell := func(p infer.PullProgress) { send(progress{p.Status, p.Digest, p.Total, p.Completed}) }
				if err := download(c.Request.Context(), name, tell); err != nil {
					_ = c.Error(err) // A pull has no record, which would log it.
					return err
				}
			}
			send(pulled)
			return nil
		}
		if streamed {
			wire.Lines(c, work)
		} else if err := work(func(any) {}); err != nil {
			wire.Fail(c, err)
		} else {
			wire.Succeed(c, pulled)
		}
	}
}

// readName takes the model under its key, or under the older one, which the Go client sends empty beside it.
func readName(body wire.Object) string {
	for _, key := range []string{"model", "name"} {
		if name := body.Get(key).Text(); name != "" {
			return name
		}
	}
	body.Get("model").Fail("is required")
	return ""
}
