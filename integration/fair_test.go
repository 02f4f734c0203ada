package integration

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"
)

// The request with many choices never ends, so any other request that is answered has overtaken it.
func TestManyChoicesHoldUpNobody(t *testing.T) {
	onTinyModels(t, func(t *testing.T, on *setup) {
		s := serveConfig(t, rankedKeys+keyBlock("hog")+keyBlock("other")+tinyBlock(t, on, uniqueName(), 4))
		asHog, many := []string{"X-Api-Key", "hog"}, endless.with(object{"n": 128})
		first := s.launch(t, "decode", completionsRoute, many, asHog)
		s.withKey("hog").ok(t, completionsRoute, brief)
		for range 15 {
			s.withKey("hog").background(t, completionsRoute, many)
		}
		s.awaitLiveRows(t, "hog", "id!=0", 16)
		for range 3 {
			s.withKey("other").ok(t, completionsRoute, brief)
		}
		require.Equal(t, "decode", first.live(t).Get("phase").Str)
	})
}

func TestAPreemptedReplyIsTheSameAndComputedOnce(t *testing.T) {
	onEachExactly(t, func(t *testing.T, on *setup) {
		s := serveConfig(t, rankedKeys+fmt.Sprintf("model %q { %s context = 4096\n parallel = 1\n options { threads = 1 }\n}\n", uniqueName(), on.keys(on.source(t))))
		patient := s.withKey("low-secret")
		retryAtLargerScales(t, func(scale int) string {
			body := endlessReply.with(object{"prompt": filler(4), "max_tokens": 40 * scale, "temperature": 1, "seed": 1, "explain": true, "cache_prompt": false})
			want, stream := patient.ok(t, completionsRoute, body), patient.open(t, completionsRoute, body)
			s.withKey("high-secret").ok(t, completionsRoute, brief)
			got := stream.rest(t)
			if got.last("explain.preempted_ms").Num == 0 {
				return "it ended before the other came"
			}
			require.Equal(t, want.content(0), got.content(0))
			require.False(t, got.last("timings.recomputed_n").Exists(), got.text)
			return ""
		})
	})
}
