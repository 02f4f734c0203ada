package integration

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestTheKeyThatHoldsMostLosesFirst(t *testing.T) {
	t.Parallel()
	ann, bob := asKey("ann"), asKey("bob")
	s := serveIn(t, t.TempDir(), scriptedModel(t)+threeKeys+"history { max_requests = 6 }\nresponses { max_size = \"200KB\" }")
	anns := s.storeResponse(t, "b", s.storeResponse(t, "a", "", ann...), ann...)
	ballast := func(bytes int) object { return object{"ballast": strings.Repeat("x", bytes)} }
	var bobs []string
	for range 3 {
		for _, body := range []object{
			{"metadata": ballast(60_000)}, {"text": ballast(60_000)}, {"input": []object{user("a")[0].with(ballast(60_000))}},
		} {
			a := s.ok(t, responsesRoute, object{"input": "a"}.with(body), bob...)
			require.True(t, a.last("store").Bool())
			bobs = append(bobs, a.last("id").Str)
		}
	}
	s.requireKept(t, anns, 2, ann...)
	require.False(t, s.hasResponse(t, bobs[6], bob...))
	s.requireKept(t, bobs[7], 4, bob...)
	require.Equal(t, http.StatusNotFound, s.get(t, "/v1/requests/"+bobs[4], bob...).status)

	// These Responses are too large to keep, or could be kept only by evicting those of a key that stores less.
	for _, bytes := range []int{190_000, 300_000} {
		require.Equal(t, "false", s.ok(t, responsesRoute, object{"input": "a", "text": ballast(bytes)}, bob...).last("store").Raw)
	}
	require.True(t, s.hasResponse(t, bobs[7], bob...))
	s.storeResponse(t, "c", anns, ann...)
}

func TestMetadataIsBounded(t *testing.T) {
	t.Parallel()
	s, most := serveIn(t, t.TempDir(), scriptedModel(t)), object{}
	for i := range 16 {
		most[fmt.Sprint(i)] = strings.Repeat("<", 512)
	}
	require.True(t, s.ok(t, responsesRoute, object{"input": "a", "metadata": most}).last("store").Bool())
	a := s.post(t, responsesRoute, object{"input": "a", "metadata": object{"k": strings.Repeat("x", 128<<10)}})
	require.Equal(t, http.StatusBadRequest, a.status)
	require.JSONEq(t, `["metadata", "metadata must be at most 128 KiB"]`, a.last("error.[param,message]").Raw)
}

func TestALimitOfZeroIsNone(t *testing.T) {
	t.Parallel()
	model := scriptedModel(t)
	s := serveIn(t, t.TempDir(), model)
	id := s.storeResponse(t, "a", "")
	for i, zero := range []string{"responses { max_size = 0 }", "history { max_requests = 0 }", "max_loaded = 0"} {
		require.Contains(t, s.reload(t, model+zero), "reloaded the config")
		s.storeResponse(t, "b", id)
		s.requireKept(t, id, 2+i)
	}
}
