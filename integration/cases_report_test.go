package integration

import (
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// anthropicPrompt returns the size of the whole prompt, and the share of it that came from the cache.
func anthropicPrompt(t *testing.T, a apiReply) (int, float64) {
	cached := a.count(t, "usage.cache_read_input_tokens")
	total := cached + a.count(t, "usage.input_tokens") + a.count(t, "usage.cache_creation_input_tokens")
	return total, float64(cached) / float64(total)
}

// addingBOS is the setup's model, changed to ask for BOS.
func addingBOS(t *testing.T, on *setup) string {
	if on == onGGML {
		return patchedGGUF(t, "add_bos_token\x07\x00\x00\x00", "\x00", "\x01")
	}
	return patchedFolder(t, on.source(t), "tokenizer_config.json", object{"add_bos_token": true})
}

var reportCases = map[string]func(*testing.T, *setup, requestCase){
	"anthropic-cache-usage": func(t *testing.T, on *setup, c requestCase) {
		first, _ := anthropicPrompt(t, on.shared(t).ok(t, c.Route, c.body(t)))
		second, share := anthropicPrompt(t, on.shared(t).ok(t, c.Route, c.body(t)))
		require.Equal(t, first, second)
		require.Greater(t, share, 0.75)
	},
	"draft-token-budget": func(t *testing.T, on *setup, c requestCase) {
		drafting, drafted := on.serve(t, "context=512"), int64(0)
		for limit := 11; limit <= 14; limit++ {
			body := c.body(t).with(on.biasTowards(t, " oak")).with(object{"max_tokens": limit})
			off, on := on.shared(t).ok(t, c.Route, body.with(object{"max_draft": 0})), drafting.ok(t, c.Route, body)
			require.Equal(t, off.content(0), on.content(0))
			for _, a := range []apiReply{off, on} {
				require.Equal(t, "length", a.finish())
				require.Equal(t, limit, a.count(t, completionTokens))
			}
			require.Empty(t, off.all("timings.draft_n"))
			require.LessOrEqual(t, on.last("timings.draft_n_accepted").Int(), min(on.last("timings.draft_n").Int(), int64(limit)))
			drafted += on.last("timings.draft_n").Int()
		}
		require.Positive(t, drafted)
	},
	"responses-event-order": func(t *testing.T, on *setup, c requestCase) {
		a := on.shared(t).ok(t, c.Route, c.body(t))
		require.Equal(t, []string{
			"response.created", "response.in_progress", "response.output_item.added", "response.content_part.added",
			"response.output_text.delta", "response.output_text.done", "response.content_part.done",
			"response.output_item.done", "response." + a.last("response.status").Str,
		}, slices.Compact(a.strings("type")))
		for i, event := range a.events {
			require.EqualValues(t, i, number(t, event.Get("sequence_number").Raw))
			require.Contains(t, a.text, "event: "+event.Get("type").Str+"\ndata: "+event.Raw)
			if strings.Contains(event.Get("type").Str, "output_text") {
				require.Equal(t, a.last("item.id").Str+" 0 0",
					event.Get("item_id").Str+" "+event.Get("output_index").Raw+" "+event.Get("content_index").Raw)
			}
		}
		text := strings.Join(a.strings("delta"), "")
		require.Equal(t, text, a.last("text").Str)
		require.Equal(t, text, a.last("response.output.0.content.0.text").Str)
	},
	"single-bos": func(t *testing.T, on *setup, c requestCase) {
		template := writeFile(t, filepath.Join(t.TempDir(), "bos.jinja"),
			"{{ bos_token }}{% for m in messages %}{{ m.role }}: {{ m.content }} {% endfor %}assistant:")
		s := on.serveSource(t, addingBOS(t, on), "context=512", "chat_template="+template)
		const rendered = "system: Be brief. user: Name a river. assistant:"
		require.Equal(t, rendered, s.ok(t, "/apply-template", c.body(t)).last("prompt").Str)
		anthropic, _ := anthropicPrompt(t, s.ok(t, messagesRoute, object{"system": "Be brief.", "messages": user("Name a river."), "max_tokens": 1}))
		want := 1 + s.ok(t, "/tokenize", object{"content": rendered, "add_special": false}).count(t, "tokens.#")
		require.Equal(t, slices.Repeat([]int{want}, 5), []int{
			s.ok(t, c.Route, c.body(t)).count(t, promptTokens),
			s.ok(t, responsesRoute, object{"instructions": "Be brief.", "input": "Name a river.", "max_output_tokens": 1}).count(t, "usage.input_tokens"),
			anthropic,
			s.ok(t, completionsRoute, object{"prompt": rendered, "max_tokens": 1}).count(t, promptTokens),
			s.ok(t, "/tokenize", object{"content": rendered, "add_special": true}).count(t, "tokens.#"),
		})
	},
	"cache-changing-header-line": func(t *testing.T, on *setup, c requestCase) {
		on.shared(t).ok(t, c.Route+"?beta=true", c.body(t))
		_, share := anthropicPrompt(t, on.shared(t).ok(t, c.Route+"?beta=true", c.body(t, "1a2b3", "9f8e7")))
		require.Greater(t, share, 0.75)
	},
	"cache-late-system-message": func(t *testing.T, on *setup, c requestCase) {
		check := func(t *testing.T, s *server) {
			body := c.body(t)
			s.ok(t, c.Route, body)
			body["messages"] = append(body["messages"].([]any), object{"role": "assistant", "content": "Noted."},
				user("Name one shelf.")[0], object{"role": "system", "content": "Budget left: 850."})
			_, share := anthropicPrompt(t, s.ok(t, c.Route, body))
			require.Greater(t, share, 0.75)
		}
		check(t, on.shared(t))
		t.Run("one system message only", func(t *testing.T) {
			check(t, on.serveTemplate(t, strictTemplate))
		})
	},
}
