package integration

import (
	"context"
	"net/http"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"
)

func TestAKeyWithManyEmbeddingsGetsNoMoreThanAKeyWithOne(t *testing.T) {
	t.Parallel()
	const many, one, requests = "secret-of-many-requests", "secret-of-one-request", 16
	pulled(t, embedderRepo)
	s := serveConfig(t, cpuModelBlock("embedder", embedderRepo)+`
		key "many" {
			secret = "`+many+`"
			admin  = true
		}
		key "one" { secret = "`+one+`" }`)
	inputs := func(n int) object {
		return object{"model": "embedder", "input": slices.Repeat([]string{"The kettle is on, and the tea will soon be ready."}, n)}
	}
	ctx, hangUp := context.WithCancel(t.Context())
	defer hangUp()
	for range requests {
		go func() {
			if response, err := s.send(ctx, http.MethodPost, embeddingsRoute, inputs(2048), "x-api-key", many); err == nil {
				_ = response.Body.Close()
			}
		}()
	}
	s.until(t, "the queue to fill", func() bool { return s.fetch(t, "/v1/requests/live", "x-api-key", many).Get("data.#").Int() == requests })

	id := s.ok(t, embeddingsRoute, inputs(200), "x-api-key", one).requestID()
	var row gjson.Result
	s.until(t, "the request's row", func() bool {
		row = s.get(t, "/v1/requests/"+id, "x-api-key", one).last("@this")
		return row.Get("outcome").Exists()
	})
	// If requests took equal shares, the other key would get 16/17 of the compute.
	require.Less(t, row.Get("explain.prompt_wait_ms").Num, 0.65*row.Get("timings.prompt_ms").Num, row)
	require.Positive(t, row.Get("explain.prompt_wait_ms").Num, row)
	require.Positive(t, row.Get("explain.prepare_ms").Num, row)
	require.Positive(t, row.Get("explain.busy_ms").Num, row)
}
