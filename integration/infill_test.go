package integration

import (
	"context"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tacho/tacho/sdk"
)

const infillRoute = "/infill"

// infillEngine is an engine with no tokenizer that only lists its control tokens. It echoes its prompt, with control tokens in «».
type infillEngine struct{ scripted }

func scriptedInfill(t *testing.T, controls ...string) string {
	if controls == nil {
		controls = []string{"<fim_prefix>", "<fim_suffix>", "<fim_middle>"}
	}
	return filepath.Dir(writeFile(t, filepath.Join(t.TempDir(), "controls"), strings.Join(controls, " ")))
}

func (c infillEngine) Info() sdk.Info {
	controls, _ := os.ReadFile(filepath.Join(c.folder, "controls"))
	return sdk.Info{Context: 2000, Vocab: sdk.Vocab{Control: strings.Fields(string(controls)), BOS: "<s>", AddBOS: c.has("bos")}}
}

func (infillEngine) Generate(_ context.Context, r *sdk.Request, emit func(sdk.Event) error) (sdk.Result, error) {
	var text strings.Builder
	for _, part := range r.Prompt {
		if text.WriteString(part.Text); part.Control != "" {
			text.WriteString("«" + part.Control + "»")
		}
	}
	g := sdk.NewGeneration(r, emit)
	g.Admit(len(r.Prompt), sdk.Opt[int]{}, 0)
	g.AddText(text.String())
	g.End()
	return g.Result()
}

func serveInfillEngine(t *testing.T, folder string) *server {
	return serveConfig(t, fmt.Sprintf("model \"m\" {\nengine = \"scripted\"\nsource = %q\n}", folder))
}

func TestInfillPromptOfEachFamily(t *testing.T) {
	t.Parallel()
	for controls, want := range map[string][2]string{
		"<|fim_prefix|> <|fim_suffix|> <|fim_middle|> <|repo_name|> <|file_sep|>": {
			"«<|repo_name|>»myproject\n«<|file_sep|>»a.py\nA«<|file_sep|>»tmp\nB«<|file_sep|>»filename\n" +
				"«<|fim_prefix|>»up\nx <|fim_middle|>«<|fim_suffix|>»down«<|fim_middle|>»",
			"«<|fim_prefix|>»up«<|fim_suffix|>»down«<|fim_middle|>»",
		},
		"<｜fim▁begin｜> <｜fim▁hole｜> <｜fim▁end｜>": {
			"\n\n--- snippet ---\n\nA\n\n--- snippet ---\n\nB«<｜fim▁begin｜>»up\nx <|fim_middle|>«<｜fim▁hole｜>»down«<｜fim▁end｜>»",
			"«<｜fim▁begin｜>»up«<｜fim▁hole｜>»down«<｜fim▁end｜>»",
		},
		"[PREFIX] [MIDDLE] [SUFFIX]": {
			"\n\n--- snippet ---\n\nA\n\n--- snippet ---\n\nB«[SUFFIX]»down«[PREFIX]»up\nx <|fim_middle|>", "«[SUFFIX]»down«[PREFIX]»up",
		},
	} {
		folder := scriptedInfill(t, controls)
		writeFile(t, filepath.Join(folder, "bos"), "")
		s := serveInfillEngine(t, folder)
		a := s.ok(t, infillRoute, object{
			"input_prefix": "up\n", "prompt": "x <|fim_middle|>", "input_suffix": "down",
			"input_extra": []object{{"filename": "a.py", "text": "A"}, {"text": "B"}},
		})
		require.Equal(t, "«<s>»"+want[0], a.last("content").Str)
		require.False(t, a.last("truncated").Bool())
		require.Equal(t, "«<s>»"+want[1], s.ok(t, completionsRoute, object{"prompt": "up", "suffix": "down", "stream": true}).content(0))
	}
}

func TestInfillKeepsWhatIsNearTheCursor(t *testing.T) {
	t.Parallel()
	s := serveInfillEngine(t, scriptedInfill(t))
	var file strings.Builder
	for i := range 20_000 {
		fmt.Fprintf(&file, "é%d\n", i)
	}
	var starts []string
	for _, typed := range []string{"r", "re", "ret"} {
		said := s.ok(t, completionsRoute, object{"prompt": file.String() + typed, "suffix": file.String(), "max_tokens": 100}).content(0)
		require.Contains(t, said, "é19999\n"+typed+"«<fim_suffix>»é0\né1\n")
		require.InDelta(t, 3500, len([]rune(said)), 340, "two characters for each token of the context that the reply leaves")
		starts = append(starts, said[:100])
	}
	require.Equal(t, []string{starts[0], starts[0], starts[0]}, starts, "typing leaves the cached start as it is")

	chunk := func(name string) object { return object{"text": name + strings.Repeat(".", 1500)} }
	a := s.ok(t, infillRoute, object{"input_prefix": "up", "input_suffix": "", "input_extra": []object{chunk("old"), chunk("mid"), chunk("new")}})
	require.Regexp(t, `(?s)^[^.]*mid.*new.*«<fim_prefix>»up«`, a.last("content").Str)
	require.NotContains(t, a.last("content").Str, "old")
	require.True(t, a.last("truncated").Bool())
}

func TestInfillNeedsItsTokens(t *testing.T) {
	onEach(t, func(t *testing.T, on *setup) {
		for route, body := range map[string]object{
			infillRoute: {"input_prefix": "a", "input_suffix": "b"}, completionsRoute: {"prompt": "a", "suffix": "b", "stream": true},
		} {
			a := on.shared(t).post(t, route, body)
			require.Equal(t, http.StatusBadRequest, a.status)
			require.Contains(t, a.last("error.message").Str, "has no fill-in-the-middle tokens")
		}
		require.Equal(t, "false", on.shared(t).get(t, "/v1/models").last("data.0.abilities.infill").Raw)
	})
}
