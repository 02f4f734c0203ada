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
	// These cases start their own models, and so run once.
	single := map[string]func(*testing.T, requestCase){
		"engine-lost-mid-stream": engineLostMidStream, "embeddings-base64": embeddingsBase64Case, "swap-waits-for-running": swapWaitsForRunning,
	}
	for _, c := range cases {
		if test, ok := single[c.ID]; ok {
			t.Run(c.ID, func(t *testing.T) {
				t.Parallel()
				test(t, c)
			})
		} else {
			t.Run(c.ID, func(t *testing.T) {
				require.Contains(t, topics[c.Topic], c.ID)
				onEach(t, func(t *testing.T, on *setup) { topics[c.Topic][c.ID](t, on, c) })
			})
		}
	}
}
