package ollama

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/gin-gonic/gin"

	"github.com/tacho/tacho/api/internal/wire"
	"github.com/tacho/tacho/core/config"
	"github.com/tacho/tacho/core/infer"
	"github.com/tacho/tacho/core/pool"
	"github.com/tacho/tacho/sdk/requestkey"
)

// infillNote is a Jinja comment. The Continue extension sends a suffix only to a model whose template has ".Suffix" in it.
const infillNote = "{# A .Suffix is filled in with the model's own tokens. #}"

func show(service *infer.Service) gin.HandlerFunc {
	return wire.Reply(func(c *gin.Context) (any, error) {
		body := wire.ReadBody(c)
		m, err := service.Find(wire.ExchangeOf(c).Caller, readName(body))
		if err = cmp.Or(body.Err(), err); err != nil {
			return nil, err
		}
		return newCard(m, m.Describe()), nil
	})
}

func newCard(m *pool.Model, d pool.Description) card {
	all := card{
		Parameters: parameters(m.Config.Defaults, d.Context), Template: d.ChatTemplate, System: m.Config.Defaults.System,
		Details: newDetails(d), Info: newModelInfo(m, d), Capabilities: capabilities(m, d), ModifiedAt: modifiedAt(m),
	}
	if hasInfillTokens(d) {
		all.Template += infillNote
	}
	return all
}

// newModelInfo gives the context in force, not the one that the model was trained for, since apps size their prompts by it.
func newModelInfo(m *pool.Model, d pool.Description) modelInfo {
	return modelInfo{
		// Apps find the other keys by the architecture, so it must have a name.
		architecture: cmp.Or(d.Weights.Architecture, "unknown"), basename: m.ID,
		parameters: d.Weights.Parameters, context: int64(d.Context), hidden: int64(d.Weights.Hidden), vocab: int64(d.Vocab.Size),
	}
}

// parameters lists the defaults under the names of Ollama's options, one value a line.
func parameters(d config.Defaults, context int) string {
	values := map[string]any{
		"num_ctx": wire.NilIfZero(context), "num_predict": d.MaxTokens, "seed": d.Seed,
	}
	sampling := d.Sampling()
	for _, sampler := range requestkey.Samplers {
		if value, set := sampler.Get(&sampling).Get(); set {
			values[sampler.Name()] = value
		}
	}
	maps.Copy(values, d.Params)
	var lines []string
	for _, name := range slices.Sorted(maps.Keys(values)) {
		if value, _ := json.Marshal(values[name]); string(value) != "null" {
			lines = append(lines, fmt.Sprintf("%-30s %s", name, value))
		}
	}
	for _, stop := range d.Stop {
		lines = append(lines, fmt.Sprintf("%-30s %q", "stop", stop))
	}
	return strings.Join(lines, "\n")
}
