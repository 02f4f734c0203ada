package ollama

import (
	"errors"
	"net/http"
	"strings"

	"github.com/gin-gonic/gin"

	"github.com/tacho/tacho/api/internal/wire"
	"github.com/tacho/tacho/core/infer"
)

func pull(service *infer.Service, download Puller) gin.HandlerFunc {
	return func(c *gin.Context) {
		body := wire.ReadBody(c)
		name, streamed := readName(body), body.Get("stream").BoolOr(true)
		last := progress{Status: "success"}
		work := func(send func(any)) error {
			if body.Err() != nil {
				return body.Err()
			}
			err := pullFor(c, service, download, name, func(p infer.PullProgress) {
				send(progress{Status: p.Status, Digest: p.Digest, Total: p.Total, Completed: p.Completed})
			})
			// Apps pull their model at each start, and give up at an error.
			if why, served := errors.AsType[infer.NotPulled](err); served {
				last.Note = "nothing was downloaded: " + why.Error()
				send(progress{Status: last.Note})
			} else if err != nil {
				_ = c.Error(err) // A pull has no record, so this is its only way into the log.
				return err
			}
			send(last)
			return nil
		}
		if streamed {
			wire.Lines(c, work)
		} else if err := work(func(any) {}); err != nil {
			wire.Fail(c, err)
		} else {
			wire.Succeed(c, last)
		}
	}
}

func pullFor(c *gin.Context, service *infer.Service, download Puller, name string, onProgress func(infer.PullProgress)) error {
	caller := wire.ExchangeOf(c).Caller
	m, unknown := service.Find(caller, name)
	switch {
	case unknown == nil && m.Config.AnyName && normalizeName(name) != normalizeName(m.ID):
		return wire.Refuse(http.StatusBadRequest, "this server serves %s under any name, and pulls no other. "+
			"To have it stand for %.200q, start it with that as its --name", m.Name, name)
	case caller.Admin && download != nil:
		return download(c.Request.Context(), name, onProgress)
	case unknown == nil && m.Config.Unchecked == nil:
		return infer.NotPulled("it is served already, and only an admin's pull looks for an update")
	}
	return wire.Refuse(http.StatusForbidden, "pulling a model needs a key with admin = true")
}

// normalizeName removes the host and the default tag, so that all spellings of a model on Hugging Face compare equal.
func normalizeName(name string) string {
	return strings.TrimSuffix(strings.TrimPrefix(strings.TrimPrefix(name, "hf.co/"), "huggingface.co/"), ":latest")
}

// readName reads the key model, or the older key name. Ollama's Go client sends both, with one of them empty.
func readName(body wire.Object) string {
	for _, key := range []string{"model", "name"} {
		if name := body.Get(key).Text(); name != "" {
			return name
		}
	}
	body.Get("model").Fail("is required")
	return ""
}
