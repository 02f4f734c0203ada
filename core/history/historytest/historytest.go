// Package historytest fills a history with made-up records, for tests. It is not public API.
package historytest

import (
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tacho/tacho/core/history"
	"github.com/tacho/tacho/core/report"
	"github.com/tacho/tacho/sdk"
)

// Fill gives the store count records. Now and then it reads as the caller, which waits for the store's queue to empty.
func Fill(t *testing.T, store *history.Store, caller history.Caller, count int, record func(i int) report.Record) {
	for i := range count {
		if store.Keep(record(i)); i%10_000 == 0 {
			_, err := store.Requests(t.Context(), caller, history.Filter{}, "", 1)
			require.NoError(t, err)
		}
	}
}

// RandomRecord returns the i-th record of a test, with one of those keys and one of three models. One in 20 has failed.
func RandomRecord(random *rand.Rand, i int, arrived time.Time, keys ...string) report.Record {
	span := func() time.Duration { return time.Duration(random.ExpFloat64() * float64(time.Second)) }
	r := report.Record{
		ID: fmt.Sprintf("%032x", i), API: "/v1/chat/completions", Arrived: arrived, Duration: span(),
		Key: keys[random.IntN(len(keys))], Model: fmt.Sprint("model", random.IntN(3)),
	}
	if random.IntN(20) == 0 {
		r.Err = sdk.Errorf(sdk.Overloaded, "full")
		return r
	}
	r.Usage = sdk.Usage{Prompt: 100 + random.IntN(100), Cached: sdk.Some(random.IntN(100)), Completion: 1 + random.IntN(50), Drafted: 7, Accepted: 3}
	r.Timings = sdk.Timings{Queue: sdk.Some(span()), Prefill: sdk.Some(span()), Decode: sdk.Some(span()), DecodeTokens: r.Completion - 1}
	r.Explain = &report.Explain{Tier: "live", Cause: report.Extended, LostTokens: new(0), LostMS: new(0.0)}
	return r
}
