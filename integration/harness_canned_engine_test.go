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

// cannedReply has the canned engine reply with Say if its prompt contains When.
type cannedReply struct{ When, Say string }

// cannedEngine is the scripted engine with a script.json in its folder. It stands in for a model that is good at
// tools, which no small one is. Its tokens are three bytes each, so they split markers and characters.
type cannedEngine struct {
	scripted
	replies []cannedReply
}

const cannedContext = 1 << 20

func readCannedEngine(s scripted) (sdk.Backend, error) {
	a := cannedEngine{scripted: s}
	script, err := os.ReadFile(filepath.Join(s.folder, "script.json"))
	if err != nil {
		return nil, err
	}
	err = json.Unmarshal(script, &a.replies)
	return a, err
}

func (cannedEngine) Info() sdk.Info {
	return sdk.Info{Context: cannedContext, Parallel: 1, Abilities: sdk.Abilities{Constraints: true, Logprobs: true}}
}

func (a cannedEngine) Generate(_ context.Context, r *sdk.Request, emit func(sdk.Event) error) (sdk.Result, error) {
	g, prompt := sdk.NewGeneration(r, emit), r.Prompt[0].Text
	if err := os.WriteFile(filepath.Join(a.folder, "prompt.txt"), []byte(prompt), 0o600); err != nil {
		return sdk.Result{}, err
	}
	g.Admit(len(prompt)/3, sdk.Some(0), cannedContext)
	i := slices.IndexFunc(a.replies, func(c cannedReply) bool { return strings.Contains(prompt, c.When) })
	for token := range slices.Chunk([]byte(a.replies[i].Say), 3) {
		if g.Add(sdk.Token{}, token); g.Done() {
			return g.Result()
		}
	}
	g.End()
	return g.Result()
}

// cannedServer serves one model on the canned engine. The model's name is "actor".
type cannedServer struct {
	*server
	folder string
}

func agentTemplate() string { return inRepository("integration", "testdata", "agent.jinja") }

// serveCanned starts a server that gives the first of the replies that matches the prompt.
func serveCanned(t *testing.T, replies ...cannedReply) cannedServer {
	hcl, folder := cannedModel(t, replies...)
	return cannedServer{serveIn(t, t.TempDir(), hcl), folder}
}

func cannedModel(t *testing.T, replies ...cannedReply) (hcl, folder string) {
	script, err := json.Marshal(replies)
	require.NoError(t, err)
	folder = filepath.Dir(writeFile(t, filepath.Join(t.TempDir(), "script.json"), string(script)))
	return fmt.Sprintf("model \"actor\" {\nengine = \"scripted\"\nsource = %q\nchat_template = %q\n}\n", folder, agentTemplate()), folder
}

func (s cannedServer) lastPrompt(t *testing.T) string {
	return readFile(t, filepath.Join(s.folder, "prompt.txt"))
}

func hermesCall(name, arguments string) string {
	return fmt.Sprintf("<tool_call>\n{\"name\": %q, \"arguments\": %s}\n</tool_call>", name, arguments)
}
