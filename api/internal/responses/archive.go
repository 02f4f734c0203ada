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
	turnedOff  = "this server stores no responses, since responses.store is false"
	whyMissing = "it was not stored, or was deleted, or has expired"
	sendItAll  = "send the whole conversation as input"
)

// archive is one request's use of the stored Responses.
type archive struct {
	ctx    context.Context
	store  *history.Store
	caller history.Caller
	// room is how many more bytes the request may bring in, so that a small one cannot outgrow the limit on a body.
	room int
	// items has the output items of the Responses read so far, by id.
	items map[string]string
}

func newArchive(c *gin.Context, store *history.Store) *archive {
	return &archive{
		ctx: c.Request.Context(), store: store, caller: wire.HistoryCaller(c),
		room: wire.MaxBodyBytes, items: map[string]string{},
	}
}

func (a *archive) take(v wire.Value, bytes int) bool {
	if a.room -= bytes; a.room < 0 {
		v.Fail("brings in more than %d MiB of stored items", wire.MaxBodyBytes>>20)
	}
	return a.room >= 0
}

// chain returns the turns up to that of the Response which v names. If any is gone, the request fails.
func (a *archive) chain(v wire.Value) (turns []history.Turn) {
	id := v.Text()
	if id == "" {
		return nil
	}
	if !a.store.StoresResponses() {
		cannotContinue(v, "was not found: "+turnedOff+", so "+sendItAll)
		return nil
	}
	err := a.store.Chain(a.ctx, a.caller, id, func(turn history.Turn) bool {
		turns = append(turns, turn)
		return a.take(v, len(turn.Input)+len(turn.Output))
	})
	if broken, ok := errors.AsType[*history.BrokenChainError](err); ok {
		cannotContinue(v, "continues %q, which was deleted or has expired, so "+sendItAll, broken.Missing)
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

// item returns the output item that a reference names. previous is nil unless the reference is in one of its turns.
func (a *archive) item(reference wire.Value, previous *wire.Value) (item wire.Value, found bool) {
	v := reference.Object().Get("id").Required()
	id := v.Text()
	if _, known := a.items[id]; !known && a.store.StoresResponses() {
		output, err := a.store.Output(a.ctx, a.caller, responseOf(id))
		if err != nil && !errors.Is(err, history.ErrNotFound) {
			v.Abort(wire.HistoryUnavailable(err))
		}
		a.take(v, len(output))
		for _, item := range gjson.ParseBytes(output).Array() {
			a.items[item.Get("id").Str] = item.Raw
		}
	}
	raw, found := a.items[id]
	if !found && previous != nil {
		cannotContinue(*previous, "refers to the item %.80q, which was deleted or has expired, so "+sendItAll, id)
	} else if !found {
		why := whyMissing
		if !a.store.StoresResponses() {
			why = turnedOff
		}
		f := wire.Refuse(http.StatusNotFound, "%s %.80q is no item of a stored response: %s", v.Path(), id, why)
		f.Cause.Param = v.Path()
		v.Abort(f)
	}
	return reference.Holding(raw), found && a.take(v, len(raw))
}
