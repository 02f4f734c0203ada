package integration

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"
)

// setup is one way to serve the test model.
type setup struct {
	name string
	// engine is the engine that serves it. named is true if the config must ask for that engine.
	engine string
	named  bool
	// random says that the weights are random, and so the text is junk.
	random bool
	// weights is a suffix of the source, such as ":F16".
	weights string
	// repo names a model on the hub to serve instead of the test model.
	repo string

	sharing      sync.Mutex
	sharedServer *server
}

var (
	onGGML = &setup{name: "ggml", engine: "ggml"}
	onEXL  = &setup{name: "exl", engine: "exl", named: true}
	onEXL3 = &setup{name: "exl3", engine: "exl", random: true}
	onF16  = &setup{name: "ggml", engine: "ggml", weights: ":F16"}
	// These two are trained for tools. Tests' margins were measured at these commits.
	onGranite = &setup{name: "granite", engine: "ggml", repo: "ibm-granite/granite-4.0-350m@bd8a1497065c0d6ba1ef19af6b0d2b14bacf71c2"}
	onSmolLM3 = &setup{name: "smollm3", engine: "ggml", repo: "HuggingFaceTB/SmolLM3-3B@fcdab600285a1a9288ed2b08a38e2499bb9cca79", weights: ":Q4_0"}
)

// onEach runs a test in parallel on each engine and format.
func onEach(t *testing.T, test func(*testing.T, *setup)) { onThese(t, test, onGGML, onEXL, onEXL3) }

// onEachExactly is for tests that compare replies. In Q8_0, ggml's own kernels move a log probability by as much as 0.3.
func onEachExactly(t *testing.T, test func(*testing.T, *setup)) {
	onThese(t, test, onF16, onEXL, onEXL3)
}

func onThese(t *testing.T, test func(*testing.T, *setup), setups ...*setup) {
	t.Parallel()
	for _, on := range setups {
		t.Run(on.name, func(t *testing.T) {
			t.Parallel()
			test(t, on)
		})
	}
}

func (on *setup) source(t *testing.T) string {
	if on.random {
		return exl3Folder(t)
	}
	if on.repo != "" {
		return pulled(t, on.repo) + on.weights
	}
	return modelFolder(t) + on.weights
}

var pulls sync.Map

// pulled downloads a repository once, and returns its name. The servers of tests are offline.
func pulled(t *testing.T, repo string) string {
	pull := tacho(t, "pull", repo)
	pull.Env = append(pull.Env, "HF_HUB_OFFLINE=0")
	once, _ := pulls.LoadOrStore(repo, sync.OnceValues(pull.CombinedOutput))
	output, err := once.(func() ([]byte, error))()
	require.NoError(t, err, "%s", output)
	return repo
}

// args returns the arguments that serve a source as "smol", with those --set values.
func (on *setup) args(source string, settings ...string) []string {
	args := []string{"serve", source, "--name", "smol", "--set", "options.threads=1"}
	if on.named {
		args = append(args, "--engine", on.engine)
	}
	for _, setting := range settings {
		args = append(args, "--set", setting)
	}
	return args
}

// keys returns the lines of a model block that name the source and, if needed, the engine.
func (on *setup) keys(source string) string {
	if on.named {
		return fmt.Sprintf("\nsource = %q\nengine = %q\n", source, on.engine)
	}
	return fmt.Sprintf("\nsource = %q\n", source)
}

func (on *setup) serveSource(t *testing.T, source string, settings ...string) *server {
	return spawn(t, tacho(t, on.args(source, settings...)...)).stopWithTest(t).listening(t).healthy(t)
}

func (on *setup) serve(t *testing.T, settings ...string) *server {
	return on.serveSource(t, on.source(t), settings...)
}

// shared returns a server that many tests use at once. It suits tests that other requests and cached prompts cannot affect.
func (on *setup) shared(t *testing.T) *server {
	on.sharing.Lock()
	defer on.sharing.Unlock()
	if on.sharedServer == nil {
		on.sharedServer = spawn(t, tacho(t, on.args(on.source(t), "context=1024")...))
		on.sharedServer.listening(t)
	}
	return on.sharedServer.healthy(t)
}

// biasTowards returns the request keys that make random weights repeat a word, for a test that needs some
// pattern in the reply. The real model needs none.
func (on *setup) biasTowards(t *testing.T, word string) object {
	if !on.random {
		return nil
	}
	return object{"logit_bias": object{on.shared(t).ok(t, "/tokenize", object{"content": word}).last("tokens.0").Raw: 100}}
}

// ggufFile is the test model as ggml converted it.
func ggufFile(t *testing.T) string { return loadedGGUF(t, onGGML.shared(t)) }

func loadedGGUF(t *testing.T, s *server) string {
	return inRepository(".cache", "data", "plugins", "ggml", "models", s.await(t, `loaded: .*/([^/]+\.gguf)`))
}

// patchedFolder links a folder's files into a new one, with keys of one JSON file changed.
func patchedFolder(t *testing.T, folder, file string, changes object) string {
	patched := t.TempDir()
	entries, err := os.ReadDir(folder)
	require.NoError(t, err)
	for _, entry := range entries {
		if entry.Name() != file {
			require.NoError(t, os.Symlink(filepath.Join(folder, entry.Name()), filepath.Join(patched, entry.Name())))
		}
	}
	var values object
	require.NoError(t, json.Unmarshal([]byte(readFile(t, filepath.Join(folder, file))), &values))
	data, err := json.Marshal(values.with(changes))
	require.NoError(t, err)
	writeFile(t, filepath.Join(patched, file), string(data))
	return patched
}

// exl3Layers is enough to pass through every kind of step, in a fraction of the test model's time.
const exl3Layers = 3

var (
	// scratch is a temporary folder that lasts until all the tests have run.
	scratch      string
	makingModels sync.Mutex
)

// exl3Folder is a checkpoint of random tiles with the test model's tokenizer and widths.
func exl3Folder(t *testing.T) string {
	makingModels.Lock()
	defer makingModels.Unlock()
	folder := filepath.Join(scratch, "exl3")
	if _, err := os.Stat(folder); err != nil {
		randomModel(t, folder, object{"num_hidden_layers": exl3Layers})
	}
	return folder
}

// tinyFolder is a model of random weights in the engine's own format, which costs almost nothing to run.
func tinyFolder(t *testing.T, engine string) string {
	makingModels.Lock()
	defer makingModels.Unlock()
	folder := filepath.Join(scratch, "tiny-"+engine)
	if _, err := os.Stat(folder); err != nil {
		shape := object{
			"num_hidden_layers": 2, "hidden_size": 128, "intermediate_size": 256, "num_attention_heads": 2, "num_key_value_heads": 2,
			"max_position_embeddings": 1 << 21,
		}
		randomModel(t, folder, shape, map[string][]string{"ggml": {"-plain", "F16"}}[engine]...)
	}
	return folder
}

// randomModel writes a model of random weights, whose config.json is the test model's with those changes.
func randomModel(t *testing.T, folder string, changes object, flags ...string) {
	shape := patchedFolder(t, modelFolder(t), "config.json", changes)
	cmd := exec.Command("go", slices.Concat([]string{"run", "./plugins/exl/internal/cmd/random-model"}, flags, []string{shape, folder})...)
	cmd.Dir = inRepository()
	succeed(t, cmd)
}
