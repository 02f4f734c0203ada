package integration

import (
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"maps"
	"net/http/httptest"
	"os/exec"
	"path/filepath"
	"reflect"
	"slices"
	"sync"
	"testing"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/stretchr/testify/require"

	"github.com/tacho/tacho/core/config"
	"github.com/tacho/tacho/sdk/launch"
)

var buildV1Engine = sync.OnceValues(func() ([]byte, error) {
	return exec.Command("go", "build", "-ldflags=-s", "-o", filepath.Join(scratch, "v1-engine"), "./testdata/v1/engine").CombinedOutput()
})

// v1Engine returns the block of the engine "v1", which has every optional interface and needs no source.
func v1Engine(t *testing.T) string {
	output, err := buildV1Engine()
	require.NoError(t, err, string(output))
	return fmt.Sprintf("\nengine \"v1\" { command = [%q] }\n", filepath.Join(scratch, "v1-engine"))
}

func TestAnEngineOfTheFirstRelease(t *testing.T) {
	t.Parallel()
	s := serveConfig(t, v1Engine(t)+`model "old" {
		engine = "v1"
		options { vram = 4096 }
	}`)
	require.Equal(t, "hello", s.ok(t, chatRoute, say("hello")).content(0))
	loud := s.ok(t, chatRoute, say("help").with(object{"shout": true, "stream": true}))
	require.Equal(t, []any{"HELP", 3, 5}, []any{loud.content(0), loud.count(t, "timings.cache_n"), loud.count(t, "timings.predicted_n")})
	scored := s.ok(t, completionsRoute, object{"prompt": "abc", "echo": true, "logprobs": 0, "max_tokens": 0})
	require.JSONEq(t, "[null,-1,-1]", scored.last("choices.0.logprobs.token_logprobs").Raw)
	require.JSONEq(t, "[97,98]", s.ok(t, "/tokenize", object{"content": "ab"}).last("tokens").Raw)
	require.JSONEq(t, "[0.6,0.8]", s.ok(t, "/v1/embeddings", object{"input": "a"}).last("data.0.embedding").Raw)
	require.Equal(t, 1, s.ok(t, "/v1/rerank", object{"query": "b", "documents": []string{"a", "b"}}).count(t, "results.0.index"))
	require.Equal(t, 4096.0, s.metric(t, `tacho_model_vram_bytes{model="old"}`))
}

func TestAConfigOfTheFirstRelease(t *testing.T) {
	t.Parallel()
	dir, source := filepath.Join(t.TempDir(), "v1"), readFile(t, "testdata/v1/tacho.hcl")
	borrowed := httptest.NewTLSServer(nil)
	borrowed.Close()
	pair := borrowed.TLS.Certificates[0]
	key, err := x509.MarshalPKCS8PrivateKey(pair.PrivateKey)
	require.NoError(t, err)
	writeFile(t, filepath.Join(dir, "tls.pem"), string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: pair.Certificate[0]}))+
		string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})))
	writeFile(t, filepath.Join(dir, "team.key"), "the-secret-of-the-team\n")
	writeFile(t, filepath.Join(dir, "../agent.jinja"), readFile(t, agentTemplate()))
	check := tacho(t, "check", "--config", writeFile(t, filepath.Join(dir, "tacho.hcl"), source))
	check.Env = append(check.Env, "V1_SECRET=the-secret-of-the-operator")
	require.Contains(t, succeed(t, inFolder(dir, check)), "is valid")

	keys := declaredKeys("", reflect.TypeFor[config.Config]())
	for _, name := range config.OwnEngines {
		engine, err := launch.Start(t.Context(), launch.Command{Args: []string{inRepository("bin", "tacho-engine-"+name)}})
		require.NoError(t, err)
		engine.Kill()
		for _, option := range engine.Plugin.Options {
			keys = append(keys, name+"."+option.Name)
		}
	}
	file, problems := hclsyntax.ParseConfig([]byte(source), "", hcl.InitialPos)
	require.Empty(t, problems)
	require.Subset(t, writtenKeys("", file.Body.(*hclsyntax.Body)), keys, "add each new key to testdata/v1/tacho.hcl")
}

func declaredKeys(prefix string, block reflect.Type) (keys []string) {
	for field := range block.Fields() {
		name, kind := field.Tag.Get("koanf"), field.Type
		if kind.Kind() == reflect.Map {
			kind = kind.Elem()
		}
		switch {
		case name == "-" || name == "" || name == "options":
		case name == "model_defaults" || name[0] == ',': // These repeat the keys of other blocks.
		case kind.Kind() == reflect.Struct:
			keys = append(keys, declaredKeys(prefix+name+".", kind)...)
		default:
			keys = append(keys, prefix+name)
		}
	}
	return keys
}

// writtenKeys names an option after its engine.
func writtenKeys(prefix string, body *hclsyntax.Body) (keys []string) {
	for _, name := range slices.Sorted(maps.Keys(body.Attributes)) {
		keys = append(keys, prefix+name)
	}
	for _, block := range body.Blocks {
		inner := prefix + block.Type
		if block.Type == "options" {
			engine, _ := body.Attributes["engine"].Expr.Value(nil)
			inner = engine.AsString()
		}
		keys = append(keys, writtenKeys(inner+".", block.Body)...)
	}
	return keys
}
