package integration

import (
	"encoding/json"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// requestCase is one entry of testdata/cases.json, whose steps and expectation its test follows.
// A bound in seconds there is checked here in tokens, or generously, so that speed decides nothing.
type requestCase struct {
	ID, Topic, Route string
	Body             json.RawMessage
}

// body fills in the case's placeholders, then makes the other replacements, given in pairs.
func (c requestCase) body(t *testing.T, replacements ...string) (body object) {
	text := string(c.Body)
	replacements = append(replacements, "MODEL", "smol", "FILLER", filler(40))
	for i := 0; i < len(replacements); i += 2 {
		text = strings.ReplaceAll(text, replacements[i], strings.ReplaceAll(replacements[i+1], "\n", `\n`))
	}
	require.NoError(t, json.Unmarshal([]byte(text), &body))
	return body
}

func TestCases(t *testing.T) {
	t.Parallel()
	data, err := os.ReadFile("testdata/cases.json")
	require.NoError(t, err)
	var cases []requestCase
	require.NoError(t, json.Unmarshal(data, &cases))
	topics := map[string]map[string]func(*testing.T, *setup, requestCase){"serve": serveCases, "report": reportCases, "tools": toolsCases}
	for _, c := range cases {
		if tests, built := topics[c.Topic]; built && c.Route != "/v1/embeddings" {
			t.Run(c.ID, func(t *testing.T) {
				require.Contains(t, tests, c.ID)
				onEach(t, func(t *testing.T, on *setup) { tests[c.ID](t, on, c) })
			})
		}
	}
}
