package integration

import (
	"bytes"
	"errors"
	"fmt"
	"net/http"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/openai/openai-go/v3"
	"github.com/openai/openai-go/v3/option"
	"github.com/openai/openai-go/v3/responses"
	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"
)

func (s *server) storeResponse(t *testing.T, input, previous string, headers ...string) string {
	t.Helper()
	a := s.ok(t, responsesRoute, object{"input": input, "previous_response_id": previous}, headers...)
	require.True(t, a.last("store").Bool())
	return a.last("id").Str
}

func (s *server) cannotContinue(t *testing.T, id, why string, headers ...string) {
	t.Helper()
	a := s.post(t, responsesRoute, object{"input": "a", "previous_response_id": id}, headers...)
	require.Equal(t, http.StatusBadRequest, a.status, a.text)
	require.JSONEq(t, `["previous_response_not_found", "previous_response_id"]`, a.last("error.[code,param]").Raw)
	require.Contains(t, a.last("error.message").Str, why)
}

func (s *server) deleteResponse(t *testing.T, id string, headers ...string) int {
	return s.do(t, http.MethodDelete, responsesRoute+"/"+id, "", headers...).status
}

func itemReference(item gjson.Result) object {
	return object{"type": "item_reference", "id": item.Get("id").Str}
}

func TestOpenAIStoredResponses(t *testing.T) {
	t.Parallel()
	s := serveCanned(t,
		cannedReply{"Thanks", "Welcome."}, cannedReply{"<tool_response>", "It is <b>on</b> ✓."},
		cannedReply{"", "<think>\nI should look.\n</think>\n\n" + hermesCall("lamp", `{"room": "hall"}`)})
	client, ctx := openaiClient(s.server), t.Context()
	lamp := []object{{"type": "function", "name": "lamp", "parameters": object{"type": "object"}}}
	ask := func(previous string, input any, options ...option.RequestOption) *responses.Response {
		params := responses.ResponseNewParams{Model: "actor", PreviousResponseID: openai.String(previous)}
		stream := client.Responses.NewStreaming(ctx, params, append(options, option.WithJSONSet("input", input))...)
		for stream.Next() && stream.Current().Type != "response.completed" {
			require.NotEqual(t, "response.failed", stream.Current().Type)
		}
		require.NoError(t, stream.Err())
		t.Cleanup(func() { _ = stream.Close() })
		return new(stream.Current().Response)
	}
	first := ask("", "Is the lamp on?", option.WithJSONSet("instructions", "Speak Latin."), option.WithJSONSet("tools", lamp))
	result := object{"type": "function_call_output", "call_id": first.Output[1].CallID, "output": "on"}
	second := ask(first.ID, []object{result}, option.WithJSONSet("tools", lamp))
	require.Equal(t, first.ID, second.PreviousResponseID)
	require.Contains(t, s.lastPrompt(t), "I should look.")
	third := ask(second.ID, "Thanks", option.WithJSONSet("instructions", "Be brief."))
	chained := s.lastPrompt(t)
	require.NotRegexp(t, "Latin|<tools>", chained, "instructions and tools do not carry over")

	// Sending the items again, or references to them, makes the same prompt.
	for _, send := range []func(gjson.Result) any{
		gjson.Result.Value,
		func(item gjson.Result) any { return itemReference(item) },
		func(item gjson.Result) any { return itemReference(item).with(object{"type": nil}) },
	} {
		item := func(r *responses.Response, i int) any { return send(gjson.Parse(r.Output[i].RawJSON())) }
		all := []any{user("Is the lamp on?")[0], item(first, 0), item(first, 1), result, item(second, 0), user("Thanks")[0]}
		again := ask("", all, option.WithJSONSet("instructions", "Be brief."))
		require.Equal(t, chained, s.lastPrompt(t))
		ask(again.ID, "More.")
		require.Contains(t, s.lastPrompt(t), "It is <b>on</b> ✓.<|im_end|>\n<|im_start|>user\nThanks<|im_end|>\n<|im_start|>assistant\nWelcome.")
	}
	ask(first.ID, []object{result})
	require.NotContains(t, s.lastPrompt(t), "Thanks", "a branch has nothing of its sibling")

	got, err := client.Responses.Get(ctx, second.ID, responses.ResponseGetParams{})
	require.NoError(t, err)
	require.JSONEq(t, second.RawJSON(), got.RawJSON())
	require.NoError(t, client.Responses.Delete(ctx, second.ID))
	_, err = client.Responses.Get(ctx, second.ID, responses.ResponseGetParams{})
	refusal, _ := errors.AsType[*openai.Error](err)
	require.Equal(t, http.StatusNotFound, refusal.StatusCode)
	require.Equal(t, http.StatusNotFound, s.deleteResponse(t, second.ID))
	s.cannotContinue(t, second.ID, "was not found")
	s.cannotContinue(t, third.ID, fmt.Sprintf("continues %q, which was deleted", second.ID))
	s.fetch(t, responsesRoute+"/"+third.ID)

	unstored := ask("", "Thanks", option.WithJSONSet("store", false))
	require.Equal(t, "false", gjson.Get(unstored.RawJSON(), "store").Raw)
	s.cannotContinue(t, unstored.ID, "was not found")
}

func TestAKeySeesOnlyItsOwnResponses(t *testing.T) {
	t.Parallel()
	s := serveIn(t, t.TempDir(), scriptedModel(t)+threeKeys)
	ann, bob, root := asKey("ann"), asKey("bob"), asKey("root")
	id := s.storeResponse(t, "secret", "", ann...)
	referring := object{"input": []object{itemReference(s.fetch(t, responsesRoute+"/"+id, ann...).Get("output.0"))}}
	require.Equal(t, http.StatusNotFound, s.get(t, responsesRoute+"/"+id, bob...).status)
	require.Equal(t, http.StatusNotFound, s.deleteResponse(t, id, bob...))
	require.Equal(t, http.StatusNotFound, s.post(t, responsesRoute, referring, bob...).status)
	s.cannotContinue(t, id, "was not found", bob...)
	for _, key := range [][]string{ann, root} {
		s.fetch(t, responsesRoute+"/"+id, key...)
		s.storeResponse(t, "more", id, key...)
	}
	referrer := s.ok(t, responsesRoute, referring, ann...).last("id").Str
	require.Equal(t, http.StatusOK, s.deleteResponse(t, id, root...))
	s.cannotContinue(t, referrer, "refers to the item", ann...)
}

func TestStoredResponsesKeepToTheirLimits(t *testing.T) {
	t.Parallel()
	dataDir := t.TempDir()
	model, folder := cannedModel(t, cannedReply{"", "Noted."})
	s := cannedServer{serveIn(t, dataDir, model+`responses { max_size = "250KB" }`), folder}
	turn := func(i int) string { return fmt.Sprintf("(turn %d)", i) + strings.Repeat(" jam", 1000) }
	// Whole conversations would take 800 KB.
	ids := []string{""}
	for i := range 20 {
		ids = append(ids, s.storeResponse(t, turn(i), ids[i]))
	}
	require.Equal(t, 20, strings.Count(s.lastPrompt(t), "(turn "))

	huge := s.ok(t, responsesRoute, object{"input": strings.Repeat("a ", 150_000)})
	require.Equal(t, "false", huge.last("store").Raw)
	s.fetch(t, responsesRoute+"/"+ids[1])
	large := s.storeResponse(t, strings.Repeat("a ", 60_000), "")
	s.cannotContinue(t, ids[20], "which was deleted or has expired")
	s.until(t, "its text is gone", func() bool { return !strings.Contains(historyBytes(t, dataDir), "(turn 0)") })

	s.reload(t, model+"responses { store = false }")
	require.Equal(t, "false", s.ok(t, responsesRoute, object{"input": "quince", "store": true}).last("store").Raw)
	require.NotContains(t, historyBytes(t, dataDir), "quince")
	s.cannotContinue(t, large, "responses.store is false")
	require.Equal(t, http.StatusNotFound, s.get(t, responsesRoute+"/"+large).status)
	require.Equal(t, http.StatusOK, s.deleteResponse(t, large))

	require.Contains(t, historyBytes(t, dataDir), "(turn 19)")
	s.reload(t, model+`responses { retention = "1ms" }`)
	s.cannotContinue(t, ids[20], "was not found")
	s.until(t, "all text is gone", func() bool { return !strings.Contains(historyBytes(t, dataDir), "jam jam") })
}

func TestReferencesCannotOutgrowABody(t *testing.T) {
	t.Parallel()
	s := serveCanned(t, cannedReply{"", strings.Repeat("a", 4000)})
	references := make([]object, 10_000)
	references[0] = itemReference(s.ok(t, responsesRoute, object{"input": "a"}).last("output.0"))
	for i := range references {
		references[i] = references[0]
	}
	require.Contains(t, s.post(t, responsesRoute, object{"input": references}).last("error.message").Str, "more than 32 MiB of stored items")
}

func TestDeletedTextLeavesTheFile(t *testing.T) {
	t.Parallel()
	dataDir := t.TempDir()
	s := serveIn(t, dataDir, scriptedModel(t))
	word := func(i int) string { return fmt.Sprintf("(plum%d)", i) }
	var ids []string
	for i := range 12 {
		ids = append(ids, s.ok(t, responsesRoute, object{"input": word(i), "instructions": strings.Repeat(word(i), 1<<i)}).last("id").Str)
	}
	for i, id := range ids {
		require.True(t, strings.Contains(historyBytes(t, dataDir), word(i)))
		require.Equal(t, http.StatusOK, s.deleteResponse(t, id))
		s.until(t, "its text is gone", func() bool { return !strings.Contains(historyBytes(t, dataDir), word(i)) })
		// The leaves of a table keep a stale copy of about one deleted row in a thousand, so no text may ever be there.
		for page := range slices.Chunk([]byte(readFile(t, filepath.Join(dataDir, "history.db"))), 4096) {
			require.False(t, page[0] == 13 && bytes.Contains(page, []byte(word(i+1))))
		}
	}
}
