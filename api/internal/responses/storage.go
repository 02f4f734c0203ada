package responses

import (
	"context"
	"errors"
	"net/http"
	"slices"

	"github.com/gin-gonic/gin"
	"github.com/tidwall/gjson"

	"github.com/tacho/tacho/api/internal/wire"
	"github.com/tacho/tacho/core/history"
)

const (
	storeIsOff            = "this server stores no responses, since responses.store is false"
	whyMissing            = "it was not stored, or was deleted, or has expired"
	sendWholeConversation = "send the whole conversation as input"
)

// storage is one request's access to the stored Responses.
type storage struct {
	ctx    context.Context
	store  *history.Store
	caller history.Caller
	// bytesLeft is how much more the request may read from storage, so that references cannot get around the limit on a body.
	bytesLeft int
	// items has the output items of the Responses read so far, by id.
	items map[string]string
}

func newStorage(c *gin.Context, store *history.Store) *storage {
	return &storage{
		ctx: c.Request.Context(), store: store, caller: wire.HistoryCaller(c),
		bytesLeft: wire.MaxBodyBytes, items: map[string]string{},
	}
}

func (s *storage) take(v wire.Value, bytes int) bool {
	if s.bytesLeft -= bytes; s.bytesLeft < 0 {
		v.Fail("brings in more than %d MiB of stored items", wire.MaxBodyBytes>>20)
	}
	return s.bytesLeft >= 0
}

// chain returns the conversation that ends with the Response that v names, the oldest turn first. If a turn is missing,
// the request fails.
func (s *storage) chain(v wire.Value) (turns []history.Turn) {
	id := v.Text()
	if id == "" {
		return nil
	}
	if !s.store.StoresResponses() {
		cannotContinue(v, "was not found: "+storeIsOff+", so "+sendWholeConversation)
		return nil
	}
	err := s.store.Chain(s.ctx, s.caller, id, func(turn history.Turn) bool {
		turns = append(turns, turn)
		return s.take(v, len(turn.Input)+len(turn.Output))
	})
	if broken, ok := errors.AsType[*history.BrokenChainError](err); ok {
		cannotContinue(v, "continues %q, which was deleted or has expired, so "+sendWholeConversation, broken.Missing)
	} else if errors.Is(err, history.ErrNotFound) {
		cannotContinue(v, "was not found: "+whyMissing)
	} else if err != nil {
		v.Abort(wire.HistoryUnavailable(err))
	}
	slices.Reverse(turns)
	return turns
}

func cannotContinue(previous wire.Value, format string, args ...any) {
	f := wire.Refuse(http.StatusBadRequest, "%s %.80q "+format, append([]any{previous.Path(), previous.Text()}, args...)...)
	f.Code, f.Cause.Param = "previous_response_not_found", previous.Path()
	previous.Abort(f)
}

// item returns the output item that a reference names. If the reference is itself in a stored turn,
// previous is the request's previous_response_id. Otherwise it is nil.
func (s *storage) item(reference wire.Value, previous *wire.Value) (item wire.Value, found bool) {
	v := reference.Object().Get("id").Required()
	id := v.Text()
	if _, known := s.items[id]; !known && s.store.StoresResponses() {
		output, err := s.store.Output(s.ctx, s.caller, responseOf(id))
		if err != nil && !errors.Is(err, history.ErrNotFound) {
			v.Abort(wire.HistoryUnavailable(err))
		}
		s.take(v, len(output))
		for _, item := range gjson.ParseBytes(output).Array() {
			s.items[item.Get("id").Str] = item.Raw
		}
	}
	raw, found := s.items[id]
	if !found && previous != nil {
		cannotContinue(*previous, "refers to the item %.80q, which was deleted or has expired, so "+sendWholeConversation, id)
	} else if !found {
		why := whyMissing
		if !s.store.StoresResponses() {
			why = storeIsOff
		}
		f := wire.Refuse(http.StatusNotFound, "%s %.80q is no item of a stored response: %s", v.Path(), id, why)
		f.Cause.Param = v.Path()
		v.Abort(f)
	}
	return reference.Holding(raw), found && s.take(v, len(raw))
}
