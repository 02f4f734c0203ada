package discover

import (
	"bytes"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tacho/tacho/core/config"
)

type disk struct {
	*testing.T
	root string
	log  bytes.Buffer
}

// newDisk makes files, each written as PATH, PATH=TEXT, PATH#MEGABYTES or PATH>TARGET.
func newDisk(t *testing.T, files ...string) *disk {
	d := &disk{T: t, root: filepath.Join(t.TempDir(), "models")}
	require.NoError(t, os.Mkdir(d.root, 0o700))
	return d.add(files...)
}

func (d *disk) add(files ...string) *disk {
	for _, spec := range files {
		i := strings.IndexAny(spec+"=", "=#>")
		path, value := filepath.Join(d.root, spec[:i]), spec[min(i+1, len(spec)):]
		require.NoError(d, os.MkdirAll(filepath.Dir(path), 0o700))
		switch (spec + "=")[i] {
		case '>':
			require.NoError(d, os.Symlink(value, path))
		case '#':
			var size int64
			_, _ = fmt.Sscan(value, &size)
			require.NoError(d, os.WriteFile(path, nil, 0o600))
			require.NoError(d, os.Truncate(path, size*1e6))
		default:
			require.NoError(d, os.WriteFile(path, []byte(value), 0o600))
		}
	}
	return d
}

// later adds files that are newer than the rest, even by a coarse clock.
func (d *disk) later(files ...string) {
	time.Sleep(30 * time.Millisecond)
	d.add(files...)
}

func (d *disk) finder(folders ...string) *Finder {
	roots := []string{d.root}
	if folders != nil {
		roots = nil
	}
	for _, name := range folders {
		roots = append(roots, filepath.Join(d.root, name))
	}
	return New(roots, hclog.New(&hclog.LoggerOptions{Output: &d.log}))
}

// short gives each model as SOURCE, or SOURCE + PROJECTOR.
func (d *disk) short(models map[string]config.Model) map[string]string {
	all := map[string]string{}
	for name, m := range models {
		text := m.Source
		if projector, ok := m.Options["projector"]; ok {
			text += fmt.Sprint(" + ", projector)
		}
		text = strings.ReplaceAll(text, d.root+"/", "")
		// A digest differs from run to run.
		all[regexp.MustCompile(`~[0-9a-f]{6}$`).ReplaceAllString(name, "~"+text)] = text
	}
	return all
}

func (d *disk) found() map[string]string { return d.short(d.finder().Find()) }
func (d *disk) names() []string          { return slices.Sorted(maps.Keys(d.found())) }

func TestLooseFiles(t *testing.T) {
	d := newDisk(t,
		"tiny.gguf", "big-00001-of-00002.gguf", "big-00002-of-00002.gguf", "odd\xff\nname.GGUF", ".gguf", "-.gguf",
		"pub/gemma-3-4b-it-GGUF/gemma-3-4b-it-Q4_K_M.gguf", "pub/gemma-3-4b-it-GGUF/gemma-3-4b-it-Q8_0.gguf", "pub/gemma-3-4b-it-GGUF/mmproj-model-f16.gguf",
		"pub/other/unlike-Q4_0.gguf",
		"GLM-GGUF/UD-Q2_K_XL/GLM-UD-Q2_K_XL-00001-of-00002.gguf", "GLM-GGUF/UD-Q2_K_XL/GLM-UD-Q2_K_XL-00002-of-00002.gguf",
		"GLM-GGUF/GLM-Q8_0/GLM-Q8_0-00002-of-00002.gguf", "GLM-GGUF/mmproj/F16.gguf", "GLM-GGUF/MTP/GLM-Q8_0.gguf",
		"exl3/config.json", "exl3/model.safetensors", "exl3/checkpoint-5/config.json", "exl3/checkpoint-5/model.safetensors",
		"both/config.json", "both/model.safetensors", "both/mtp.safetensors", "both/both-Q8_0.gguf",
		"bge/config.json", "bge/model.safetensors", "bge/modules.json", "bge/2_Dense/config.json", "bge/2_Dense/model.safetensors",
		// None of these is a model.
		"peft/config.json", "peft/adapter_model.safetensors", "loras/sql.gguf", "sql-lora-f16.gguf", "tiny.imatrix.gguf", "mtp-tiny.gguf",
		"flux/model_index.json", "flux/vae/config.json", "flux/vae/model.safetensors", "lone.safetensors", "._tiny.gguf", ".trash/old.gguf",
		"a.gguf.part", "b.gguf", "b.gguf.aria2", "c-00001-of-00002.gguf", "c-00002-of-00002.gguf.part",
		"half/config.json", "half/model.safetensors", "half/model.safetensors.aria2",
	)
	gemma := "pub/gemma-3-4b-it-GGUF"
	assert.Equal(t, map[string]string{
		"tiny": "tiny.gguf", "big": "big-00001-of-00002.gguf", "odd__name": "odd\xff\nname.GGUF", "-": "-.gguf",
		gemma + ":Q4_K_M":       gemma + "/gemma-3-4b-it-Q4_K_M.gguf + " + gemma + "/mmproj-model-f16.gguf",
		gemma + ":Q8_0":         gemma + "/gemma-3-4b-it-Q8_0.gguf + " + gemma + "/mmproj-model-f16.gguf",
		"pub/other/unlike-Q4_0": "pub/other/unlike-Q4_0.gguf",
		"GLM-GGUF:UD-Q2_K_XL":   "GLM-GGUF/UD-Q2_K_XL/GLM-UD-Q2_K_XL-00001-of-00002.gguf + GLM-GGUF/mmproj/F16.gguf",
		"GLM-GGUF:Q8_0":         "GLM-GGUF/GLM-Q8_0/GLM-Q8_0-00001-of-00002.gguf + GLM-GGUF/mmproj/F16.gguf",
		"exl3":                  "exl3", "exl3/checkpoint-5": "exl3/checkpoint-5", "bge": "bge",
		"both": "both/model.safetensors", "both:Q8_0": "both/both-Q8_0.gguf",
	}, d.found())
}

func TestAProjectorGoesOnlyToItsModel(t *testing.T) {
	for files, want := range map[string]string{
		"gemma-3-4b-Q8_0 llama-3-8b-Q8_0 mmproj-gemma-3-4b-F16":                "gemma-3-4b-Q8_0+mmproj-gemma-3-4b-F16",
		"gemma-3-4b-Q8_0 llama-3-8b-Q8_0 mmproj-F16":                           "",
		"gemma-3-4b-Q8_0 gemma-3-1b-Q8_0 mmproj-gemma-3-F16":                   "",
		"Qwen2.5-7B-Q8_0 Qwen2.5-VL-7B-Q8_0 mmproj-F16":                        "",
		"Qwen2.5-7B-Q8_0 Qwen2.5-VL-7B-Q8_0 Qwen2.5-VL-7B.mmproj-f16":          "Qwen2.5-VL-7B-Q8_0+Qwen2.5-VL-7B.mmproj-f16",
		"llama-3-8b-Q8_0 mmproj-gemma-3-4b-F16":                                "",
		"m-Q8_0 m-Q4_0 mmproj-BF16 mmproj-F16":                                 "m-Q4_0+mmproj-F16 m-Q8_0+mmproj-F16",
		"a-Q8_0 b-Q8_0 mmproj-a-F16 mmproj-b-Q8_0":                             "a-Q8_0+mmproj-a-F16 b-Q8_0+mmproj-b-Q8_0",
		"gemma-3-4b-tuned-Q8_0 mmproj-gemma-3-4b-it-F16":                       "gemma-3-4b-tuned-Q8_0+mmproj-gemma-3-4b-it-F16",
		"v-GGUF/v-Q8_0 v-GGUF/stray-Q8_0 v-GGUF/mmproj-F16 v-GGUF/below/w-F16": "v-GGUF/v-Q8_0+v-GGUF/mmproj-F16",
	} {
		var pairs []string
		for _, text := range newDisk(t, strings.Fields(strings.ReplaceAll(files+" ", " ", ".gguf "))...).found() {
			if strings.Contains(text, "+") {
				pairs = append(pairs, strings.NewReplacer(" ", "", ".gguf", "").Replace(text))
			}
		}
		assert.ElementsMatch(t, strings.Fields(want), pairs, files)
	}
}

func TestALargeNeighbourHidesNoModel(t *testing.T) {
	d := newDisk(t,
		"Llama-70B-Q4_K_M.gguf#42000", "Qwen3.5-0.8B-MTP-Q4_K_M.gguf#500", "Eagle-Q4_0.gguf#4000", "x-lora-merged.gguf#4000", "GLM-Q4_0.gguf#60000",
		"Llama-70B-MTP-Q8_0.gguf#900", "gemma-4-31B-it-assistant-Q8_0.gguf#500", "Llama-70B-sql-lora.gguf#1500", "GLM-MTP-Q8_0.gguf#4000",
	)
	assert.Equal(t, []string{"Eagle-Q4_0", "GLM-Q4_0", "Llama-70B-Q4_K_M", "Qwen3.5-0.8B-MTP-Q4_K_M", "x-lora-merged"}, d.names())
}

func TestANewFileTakesNoName(t *testing.T) {
	d := newDisk(t, "b/m.gguf", "b/z-GGUF/z.Q8_0.gguf", "a/keep", "outside/o.gguf", "b/zlink>../outside")
	running := d.finder("a", "b")
	before := d.short(running.Find())
	d.later("a/m.gguf", "b/m/config.json", "b/m/model.safetensors", "b/m:latest.gguf", "b/z-GGUF/z-Q8_0.gguf", "b/alink>../outside", "b/0>z-GGUF")
	want := map[string]string{
		"m~a/m.gguf": "a/m.gguf", "m~b/m": "b/m", "m:latest~b/m:latest.gguf": "b/m:latest.gguf", "z-GGUF/z-Q8_0": "b/z-GGUF/z-Q8_0.gguf",
	}
	maps.Copy(want, before)
	require.Len(t, want, 7)
	assert.Equal(t, want, d.short(running.Find()))
	assert.Equal(t, want, d.short(d.finder("a", "b").Find()), "after a restart")
	assert.Contains(t, d.log.String(), "two models would have one name")

	require.NoError(t, os.Remove(filepath.Join(d.root, "b/m.gguf")))
	assert.NotContains(t, running.Find(), "m", "a name does not pass to another model")
}

func TestTheStampFollowsAModelsOwnFiles(t *testing.T) {
	d := newDisk(t, "a.gguf", "b.gguf", "mmproj-b.gguf", "c/config.json", "c/model.safetensors")
	f := d.finder()
	before := f.Find()
	d.add("mmproj-b.gguf=more", "c/tokenizer.json", "new.gguf")
	after := f.Find()
	assert.Equal(t, before["a"], after["a"])
	assert.NotEqual(t, before["b"].Stamp, after["b"].Stamp)
	assert.NotEqual(t, before["c"].Stamp, after["c"].Stamp)
}

func TestOddTreesDoNoHarm(t *testing.T) {
	d := newDisk(t, "in/m.gguf", "in/top>/", "in/up>..", "in/self>.", "in/loop>loop", "in/x/y>../z", "in/z/y>../x", "in/dead.gguf>nowhere",
		"in/zero.gguf>/dev/zero", "in/"+strings.Repeat("d/", 40)+"deep.gguf", "beside.gguf", "in/store/blobs/keep", "in/store/manifests/h/n/m/keep>/dev/zero")
	for _, name := range []string{"pipe.gguf", "x/config.json", "store/manifests/h/n/m/latest"} {
		require.NoError(t, syscall.Mkfifo(filepath.Join(d.root, "in", name), 0o600))
	}
	f := d.finder("in", "unmounted", "in/pipe.gguf")
	for range 3 {
		assert.Equal(t, map[string]string{"m": "in/m.gguf", "dead": "in/dead.gguf"}, d.short(f.Find()))
	}
	for _, problem := range []string{"folders deep", "unmounted: no such file", "not a directory"} {
		assert.Equal(t, 1, strings.Count(d.log.String(), problem), problem)
	}
	d.add("unmounted/back.gguf")
	assert.Contains(t, f.Find(), "back")
}

func TestTheHuggingFaceCache(t *testing.T) {
	const gguf, plain, exl3 = "hub/models--org--m-GGUF/", "hub/models--org--plain/", "hub/models--org--exl3/"
	d := newDisk(t,
		gguf+"refs/main=new\n", gguf+"blobs/1", gguf+"snapshots/new/odd-q4_k_m.gguf>../../blobs/1", gguf+"snapshots/new/mmproj-F16.gguf",
		gguf+"snapshots/old/odd-q4_k_m.gguf", gguf+"snapshots/old/odd-Q8_0.gguf", gguf+"snapshots/old/tiny/odd.gguf",
		plain+"refs/main=new", plain+"snapshots/new/config.json", plain+"snapshots/old/config.json", plain+"snapshots/old/model.safetensors",
		exl3+"refs/4.0bpw=four", exl3+"refs/pr/1=gone", exl3+"snapshots/four/config.json", exl3+"snapshots/four/model.safetensors",
		"hub/datasets--org--d/snapshots/a/x.gguf",
	)
	want := map[string]string{
		"org/m-GGUF:Q4_K_M":        gguf + "snapshots/new/odd-q4_k_m.gguf + " + gguf + "snapshots/new/mmproj-F16.gguf",
		"org/m-GGUF:Q8_0":          gguf + "snapshots/old/odd-Q8_0.gguf",
		"org/m-GGUF:tiny/odd.gguf": gguf + "snapshots/old/tiny/odd.gguf",
		"org/plain":                plain + "snapshots/old", "org/exl3@4.0bpw": exl3 + "snapshots/four",
	}
	assert.Equal(t, want, d.found())
	d.later(gguf + "snapshots/old/a-Q8_0.gguf")
	want["org/m-GGUF:a-Q8_0.gguf"] = gguf + "snapshots/old/a-Q8_0.gguf"
	assert.Equal(t, want, d.found())
}

func TestOllamasStore(t *testing.T) {
	manifest := func(layers ...string) string {
		for i, l := range layers {
			kind, digest, _ := strings.Cut(l, " ")
			layers[i] = fmt.Sprintf(`{"mediaType":"application/vnd.ollama.image.%s","digest":"sha256:%s"}`, kind, digest)
		}
		return `={"config":{"digest":"sha256:config"},"layers":[` + strings.Join(layers, ",") + `]}`
	}
	const library = "manifests/registry.ollama.ai/library/"
	d := newDisk(t,
		"blobs/sha256-w", "blobs/sha256-w2", "blobs/sha256-p", "blobs/sha256-a", "blobs/sha256-s=Be brief.", `blobs/sha256-config={"remote_host":"x"}`,
		`blobs/sha256-o={"num_ctx":512,"temperature":0,"top_p":7,"num_predict":-1,"seed":3,"stop":["","END"],"repeat_last_n":8,"num_gpu":1}`,
		library+"full/latest"+manifest("model w", "projector p", "adapter a", "system s", "params o", "template s", "messages s"),
		"manifests/hf.co/org/repo/Q4_K_M"+manifest("model w"), "manifests/registry.ollama.ai/ann/m/8b"+manifest("model w"),
		library+"listed/latest"+manifest("model w"), library+"llamacpp/"+strings.Repeat("0", 64)+manifest("model w2"),
		"manifests-v2/ollama.com/library/listed/latest>../../../../blobs/sha256-list", "blobs/sha256-child"+manifest("model w2"),
		`blobs/sha256-list={"manifests":[{"runner":"mlx"},{"runner":"llamacpp","digest":"sha256:child"},{"runner":"ggml"}]}`,
		library+"big/cloud"+manifest(), library+"lost/latest"+manifest("model gone"), library+"mlx/latest"+manifest("tensor w"),
		library+"split/latest"+manifest("model w", "model w2"), library+"escape/latest"+manifest("model /../../blobs/sha256-w"), library+"cut/latest={",
	)
	models := d.finder().Find()
	for name, cause := range map[string]string{
		"big:cloud": "cloud model", "lost:latest": "is missing", "mlx:latest": "MLX", "split:latest": "2 layers", "escape:latest": "is missing", "cut:latest": "is damaged",
	} {
		assert.ErrorContains(t, models[name].Unchecked, cause, name)
		models = maps.Clone(models)
		delete(models, name)
	}
	assert.Equal(t, map[string]string{
		"full:latest": "blobs/sha256-w + blobs/sha256-p", "hf.co/org/repo:Q4_K_M": "blobs/sha256-w", "ann/m:8b": "blobs/sha256-w", "listed:latest": "blobs/sha256-w2",
	}, d.short(models))
	full := models["full:latest"]
	assert.Equal(t, 512, full.Context)
	assert.Equal(t, filepath.Join(d.root, "blobs/sha256-s"), full.ChatTemplate)
	assert.Regexp(t, "MESSAGE lines.*model=full:latest", d.log.String())
	assert.Equal(t, []any{filepath.Join(d.root, "blobs/sha256-a")}, full.Options["adapters"])
	assert.Equal(t, config.Defaults{
		Temperature: new(0.0), TopP: new(1.0), Seed: new(3), Stop: []string{"END"}, System: new("Be brief."),
		Adapters: []config.Adapter{{Scale: 1}}, Params: map[string]any{"repeat_last_n": 8.0},
	}, full.Defaults)
}

func TestSeveral(t *testing.T) {
	for files, want := range map[string]bool{
		"":                             false,
		"m.gguf mmproj.gguf":           false,
		"m-Q4_0.gguf Q8_0/m-Q8_0.gguf": false,
		"only/m.gguf":                  false,
		"config.json model.safetensors m.gguf step/config.json step/model.safetensors": false,
		"small/m-Q4_0.gguf large/m-Q8_0.gguf":                                          false,
		"m-8B-Q8_0.gguf#8000 m-draft-1B-Q8_0.gguf#1000":                                false,
		"a.gguf b.gguf":                            true,
		"a/model.gguf b/model.gguf":                true,
		"pub/repo/m.gguf":                          true,
		"c/config.json c/model.safetensors":        true,
		"m.gguf c/config.json c/model.safetensors": true,
	} {
		assert.Equal(t, want, Several(newDisk(t, strings.Fields(files)...).root, false), files)
	}
	for files, want := range map[string]bool{
		"m.gguf c/config.json c/model.safetensors":    false,
		"a/model.gguf b/model.gguf":                   false,
		"config.json model.safetensors a.gguf b.gguf": false,
		"a.gguf b.gguf":                               true,
		"pub/repo/m.gguf":                             true,
	} {
		assert.Equal(t, want, Several(newDisk(t, strings.Fields(files)...).root, true), "named: "+files)
	}
}
