package integration

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"github.com/stretchr/testify/require"
)

// loopTool is a tool with the result that it always gives.
type loopTool struct{ name, description, schema, result string }

var loopTools = []loopTool{
	{
		"get_weather", "Get the weather in a city",
		`{"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}`, `{"sky": "rain", "celsius": 12}`,
	},
	{
		"pack", "Pack for the weather",
		`{"type": "object", "properties": {"item": {"enum": ["umbrella", "hat"]}, "count": {"type": "integer", "minimum": 1, "maximum": 3}},
			"required": ["item", "count"], "additionalProperties": false}`, `{"packed": true}`,
	},
}

func toolNamed(t *testing.T, name string) loopTool {
	i := slices.IndexFunc(loopTools, func(tool loopTool) bool { return tool.name == name })
	require.GreaterOrEqual(t, i, 0, "no tool is named %q", name)
	return loopTools[i]
}

func TestGraniteToolLoops(t *testing.T) {
	t.Parallel()
	testTrainedToolLoops(t, onGranite)
}

// The model decides on the first call, which it does by a wide margin. tool_choice decides on the other turns.
func testTrainedToolLoops(t *testing.T, on *setup) {
	s := on.serve(t, "context=1024", "parallel=6")
	// A template spaces arguments in its own way, so a reply comes back as it was written only this far.
	opening := s.ok(t, "/tokenize", object{"content": "<tool_call>\n{\"name\": \"get_weather\", \"arguments\":"}).last("tokens.#").Int()
	// Each loop has a city of its own, so that no other can have cached its turns.
	cities := []string{"Paris", "Rome", "London", "Tokyo", "Berlin", "Madrid"}
	for i, client := range loopClients {
		for j, streamed := range []bool{false, true} {
			t.Run(fmt.Sprintf("%s/streamed=%v", client.name, streamed), func(t *testing.T) {
				t.Parallel()
				day := time.Now().YearDay()
				ask := client.start(t, s, "What is the weather in "+cities[2*i+j]+"?", streamed)
				first := ask("auto")
				requireValidCalls(t, first, client.called, "get_weather")
				second := ask("pack")
				requireValidCalls(t, second, client.called, "pack")
				last := ask("none")
				require.Empty(t, last.calls)
				require.NotEmpty(t, last.text)
				require.Contains(t, client.answered, last.finish)

				if time.Now().YearDay() != day {
					t.Skip("midnight has passed, and a template may print the date")
				}
				require.GreaterOrEqual(t, second.cached, first.prompt+opening, "the first prompt, and its reply up to the arguments")
				require.GreaterOrEqual(t, last.cached, second.prompt, "the second prompt")
			})
		}
	}
}

func requireValidCalls(t *testing.T, turn loopTurn, finish, name string) {
	t.Helper()
	require.Equal(t, finish, turn.finish, "%+v", turn)
	require.NotEmpty(t, turn.calls)
	require.Equal(t, name, turn.calls[0].Name)
	require.NotContains(t, turn.text, "tool_call")
	for _, call := range turn.calls {
		require.NoError(t, meetsSchema(t, json.RawMessage(toolNamed(t, call.Name).schema), call.Arguments), "%s", call)
	}
}

// meetsSchema asks a validator that shares nothing with Tacho's grammars.
func meetsSchema(t *testing.T, schema, arguments json.RawMessage) error {
	document, err := jsonschema.UnmarshalJSON(strings.NewReader(string(schema)))
	require.NoError(t, err)
	compiler := jsonschema.NewCompiler()
	require.NoError(t, compiler.AddResource("schema.json", document))
	value, err := jsonschema.UnmarshalJSON(strings.NewReader(string(arguments)))
	if err != nil {
		return err
	}
	return compiler.MustCompile("schema.json").Validate(value)
}
