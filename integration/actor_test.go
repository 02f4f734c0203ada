package integration

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tacho/tacho/sdk"
)

// cue is what an actor says when its prompt holds a text.
type cue struct{ When, Say string }

// actor is the scripted engine with a script.json in its folder. It stands in for a model that is good at
// tools, which no small one is. Its tokens are three bytes each, so they split marks and characters.
type actor struct {
	scripted
	cues []cue
}

const actorContext = 1 << 20

func readActor(s scripted) (sdk.Backend, error) {
	a := actor{scripted: s}
	script, err := os.ReadFile(filepath.Join(s.folder, "script.json"))
	if err != nil {
		return nil, err
	}
	err = json.Unmarshal(script, &a.cues)
	return a, err
}

func (actor) Info() sdk.Info {
	return sdk.Info{Context: actorContext, Parallel: 1, Abilities: sdk.Abilities{Constraints: true, Logprobs: true}}
}

func (a actor) Generate(_ context.Context, r *sdk.Request, emit func(sdk.Event) error) (sdk.Result, error) {
	g, prompt := sdk.NewGeneration(r, emit), r.Prompt[0].Text
	if err := os.WriteFile(filepath.Join(a.folder, "prompt.txt"), []byte(prompt), 0o600); err != nil {
		return sdk.Result{}, err
	}
	g.Admit(len(prompt)/3, sdk.Some(0), actorContext)
	i := slices.IndexFunc(a.cues, func(c cue) bool { return strings.Contains(prompt, c.When) })
	for token := range slices.Chunk([]byte(a.cues[i].Say), 3) {
		if g.Add(sdk.Token{}, token); g.Done() {
			return g.Result()
		}
	}
	g.End()
	return g.Result()
}

// stage is a server of one actor, named "actor".
type stage struct {
	*server
	folder string
}

func agentTemplate() string { return inRepository("integration", "testdata", "agent.jinja") }

// serveActor takes cues in order of precedence.
func serveActor(t *testing.T, cues ...cue) stage {
	hcl, folder := actorModel(t, cues...)
	return stage{serveIn(t, t.TempDir(), hcl), folder}
}

func actorModel(t *testing.T, cues ...cue) (hcl, folder string) {
	script, err := json.Marshal(cues)
	require.NoError(t, err)
	folder = filepath.Dir(writeFile(t, filepath.Join(t.TempDir(), "script.json"), string(script)))
	return fmt.Sprintf("model \"actor\" {\nengine = \"scripted\"\nsource = %q\nchat_template = %q\n}\n", folder, agentTemplate()), folder
}

func (s stage) lastPrompt(t *testing.T) string {
	return readFile(t, filepath.Join(s.folder, "prompt.txt"))
}

func hermesCall(name, arguments string) string {
	return fmt.Sprintf("<tool_call>\n{\"name\": %q, \"arguments\": %s}\n</tool_call>", name, arguments)
}
