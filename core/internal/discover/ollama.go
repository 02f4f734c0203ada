package discover

import (
	"encoding/json"
	"errors"
	"fmt"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/tacho/tacho/core/config"
	"github.com/tacho/tacho/core/internal/manifest"
	"github.com/tacho/tacho/sdk"
)

// An Ollama store is:
//
//	manifests/HOST/NAMESPACE/MODEL/TAG      a manifest, which lists layers by digest
//	manifests-v2/HOST/NAMESPACE/MODEL/TAG   the same in newer versions, or a list of manifests, one for each runner
//	blobs/sha256-DIGEST                     a layer
func isOllamaStore(f *folder) bool {
	return f.folders["blobs"] != nil && (f.folders["manifests"] != nil || f.folders["manifests-v2"] != nil)
}

func ollamaModels(store *folder) (all []candidate) {
	seen := map[string]bool{}
	for _, kind := range []string{"manifests-v2", "manifests"} {
		store.below(kind).each("", func(stored string, in *folder) {
			name, tag := ollamaName(stored), path.Base(stored)
			if name == "" || seen[name] || in.files[tag] == (file{}) {
				return
			}
			c := candidate{names: []string{name}, id: filepath.Join(store.path, name), anchor: filepath.Join(in.path, tag)}
			if err := c.readOllamaModel(in, tag, store.below("blobs")); err != nil {
				c.Model = config.Model{Source: c.anchor, Unchecked: err}
			}
			seen[name], all = true, append(all, c)
		})
	}
	return all
}

// ollamaName is the one that `ollama list` shows, or "" for a file that is no model's manifest.
func ollamaName(stored string) string {
	const digestLength = 64
	parts := strings.Split(stored, "/")
	// Newer versions keep each file that they have converted under such a tag too.
	if len(parts) != 4 || parts[2] == "llamacpp" && len(parts[3]) == digestLength {
		return ""
	}
	name := parts[2] + ":" + parts[3]
	switch host := strings.ReplaceAll(parts[0], "%3A", ":"); {
	case host != "registry.ollama.ai" && host != "ollama.com":
		return host + "/" + parts[1] + "/" + name
	case parts[1] != "library":
		return parts[1] + "/" + name
	}
	return name
}

func readJSON(in *folder, name string, into any) error {
	data, err := in.read(name)
	if err != nil {
		return err
	}
	if err := json.Unmarshal(data, into); err != nil {
		return fmt.Errorf("%s is damaged: %w", filepath.Join(in.path, name), err)
	}
	return nil
}

// readManifest takes from a list the manifest whose files llama.cpp is likeliest to read.
func readManifest(in *folder, tag string, blobs *folder) (m manifest.Manifest, err error) {
	if err := readJSON(in, tag, &m); err != nil || len(m.Manifests) == 0 {
		return m, err
	}
	chosen := m.Manifests[0]
	for _, runner := range []string{"ggml", "llamacpp"} {
		if i := slices.IndexFunc(m.Manifests, func(child manifest.Manifest) bool { return child.Runner == runner }); i >= 0 {
			chosen = m.Manifests[i]
		}
	}
	if len(chosen.Layers) == 0 {
		err = readJSON(blobs, manifest.BlobName(chosen.Digest), &chosen)
	}
	return chosen, err
}

func (c *candidate) readOllamaModel(in *folder, tag string, blobs *folder) error {
	m, err := readManifest(in, tag, blobs)
	if err != nil {
		return err
	}
	weights, files := map[string][]any{}, map[string]file{}
	for _, l := range m.Layers {
		switch kind, blob := l.Kind(), manifest.BlobName(l.Digest); kind {
		case "model", "projector", "adapter":
			if !blobs.has(blob) {
				return fmt.Errorf("its %s layer %.80q is missing from %s: pull the model again with Ollama", kind, blob, blobs.path)
			}
			weights[kind], files[blob] = append(weights[kind], filepath.Join(blobs.path, blob)), blobs.files[blob]
		case "tensor":
			return errors.New("it is stored as separate tensors for Ollama's MLX runner: use a GGUF file or the checkpoint")
		case "system":
			var text []byte
			if text, err = blobs.read(blob); len(text) > 0 {
				c.Defaults.System = new(string(text))
			}
		case "template":
			if _, unread := blobs.read(blob); unread == nil {
				c.ChatTemplate = filepath.Join(blobs.path, blob)
			}
		case "messages":
			c.hasMessages = true
		case "params":
			var p parameters
			err = readJSON(blobs, blob, &p)
			p.applyTo(&c.Model)
		}
		if err != nil {
			return err
		}
	}
	if n := len(weights["model"]); n == 0 {
		return noWeights(m, blobs)
	} else if n > 1 {
		return fmt.Errorf("it is split into %d layers, and llama.cpp finds a model's parts only by their original names", n)
	}
	c.Source, c.Stamp = weights["model"][0].(string), stamp(files)
	if len(files) > 1 {
		c.Options = sdk.Values{}
	}
	if projectors := weights["projector"]; projectors != nil {
		c.Options["projector"] = projectors[0]
	}
	if adapters := weights["adapter"]; adapters != nil {
		c.Options["adapters"] = adapters
		// Ollama applies them to every request.
		for id := range adapters {
			c.Defaults.Adapters = append(c.Defaults.Adapters, config.Adapter{ID: id, Scale: 1})
		}
	}
	return nil
}

func noWeights(m manifest.Manifest, blobs *folder) error {
	var about struct {
		RemoteHost string `json:"remote_host"`
	}
	if readJSON(blobs, manifest.BlobName(m.Config.Digest), &about) == nil && about.RemoteHost != "" {
		return errors.New("it is an Ollama cloud model, whose weights are not on this machine")
	}
	return errors.New("its Ollama manifest has no model layer")
}

// parameters are a Modelfile's. Those about the machine, such as num_gpu, are left to the engine.
type parameters struct {
	Temperature      *float64
	TopK             *int     `json:"top_k"`
	TopP             *float64 `json:"top_p"`
	MinP             *float64 `json:"min_p"`
	TypicalP         *float64 `json:"typical_p"`
	RepeatPenalty    *float64 `json:"repeat_penalty"`
	RepeatLastN      *float64 `json:"repeat_last_n"`
	PresencePenalty  *float64 `json:"presence_penalty"`
	FrequencyPenalty *float64 `json:"frequency_penalty"`
	NumPredict       *int     `json:"num_predict"`
	NumCtx           int      `json:"num_ctx"`
	Seed             *int
	Stop             []string
}

func (p parameters) applyTo(m *config.Model) {
	d := &m.Defaults
	m.Context, d.Stop = max(p.NumCtx, 0), slices.DeleteFunc(p.Stop, func(stop string) bool { return stop == "" })
	// Ollama clamps what Tacho would refuse.
	d.Temperature, d.TopK = clamped(p.Temperature, 0, 1e6), clamped(p.TopK, 0, 1<<30)
	d.TopP, d.MinP = clamped(p.TopP, 0, 1), clamped(p.MinP, 0, 1)
	d.PresencePenalty, d.FrequencyPenalty = clamped(p.PresencePenalty, -2, 2), clamped(p.FrequencyPenalty, -2, 2)
	// For these, a value at or below the limit means that the key is unset.
	d.RepeatPenalty, d.MaxTokens, d.Seed = above(p.RepeatPenalty, 0), above(p.NumPredict, 0), above(p.Seed, -1)
	for name, value := range map[string]*float64{"repeat_last_n": above(p.RepeatLastN, -2), "typical_p": clamped(p.TypicalP, 0, 1)} {
		if value != nil {
			if d.Params == nil {
				d.Params = sdk.Values{}
			}
			d.Params[name] = *value
		}
	}
}

func clamped[T int | float64](value *T, least, most T) *T {
	if value == nil {
		return nil
	}
	return new(min(max(*value, least), most))
}

func above[T int | float64](value *T, limit T) *T {
	if value == nil || *value <= limit {
		return nil
	}
	return value
}
