package ollama

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/gin-gonic/gin"

	"github.com/tacho/tacho/api/internal/wire"
	"github.com/tacho/tacho/core/infer"
	"github.com/tacho/tacho/core/pool"
)

func tags(service *infer.Service) gin.HandlerFunc {
	return func(c *gin.Context) {
		caller := wire.ExchangeOf(c).Caller
		models, all := service.Entries(caller), []tag{}
		for i, d := range pool.DescribeAll(models) {
			all = append(all, tag{newEntry(service, caller, models[i], d), modifiedAt(models[i]), capabilities(models[i], d)})
		}
		wire.Succeed(c, list[tag]{all})
	}
}

func running(service *infer.Service) gin.HandlerFunc {
	return func(c *gin.Context) {
		caller := wire.ExchangeOf(c).Caller
		models, all := service.Models(caller), []process{}
		states, _ := service.Snapshot(models...)
		for i, s := range states {
			if s.State != "loaded" {
				continue
			}
			d := models[i].Describe()
			p := process{newEntry(service, caller, models[i], d), s.Expires, s.VRAM, d.Context}
			if p.Size = s.RAM + s.VRAM; s.Expires.IsZero() {
				p.ExpiresAt = time.Now().Add(math.MaxInt64) // Ollama shows no expiry as the farthest time.
			}
			all = append(all, p)
		}
		wire.Succeed(c, list[process]{all})
	}
}

func newEntry(service *infer.Service, caller infer.Caller, m *pool.Model, d pool.Description) entry {
	// Apps expect a tag, and add :latest to a name that has none. So list the name with it, unless that names another entry.
	name := m.ID
	if !strings.Contains(name, ":") {
		if same, _ := service.Find(caller, name+":latest"); same == m {
			name += ":latest"
		}
	}
	// The ollama command needs a digest. Hashing the weights would take minutes, so this only tells models and their versions apart.
	digest := sha256.Sum256(fmt.Appendf(nil, "%q %d", m.Name, sourceTime(m).Unix()))
	return entry{name, name, d.Weights.Bytes, fmt.Sprintf("%x", digest), newDetails(d)}
}

func newDetails(d pool.Description) details {
	w := d.Weights
	all := details{
		Format: w.Format, Family: w.Architecture, Families: []string{}, ParameterSize: parameterSize(w.Parameters), Quantization: w.Type,
		Context: d.Context, EmbeddingLength: w.Hidden,
	}
	if w.Architecture != "" {
		all.Families = []string{w.Architecture}
	}
	return all
}

func parameterSize(n int64) string {
	switch {
	case n >= 1e9:
		return fmt.Sprintf("%.1fB", float64(n)/1e9)
	case n > 0:
		return fmt.Sprintf("%.2fM", float64(n)/1e6)
	}
	return ""
}

// modifiedAt is the time of the model's file or folder or, if it has none of its own, when the server learned of it.
func modifiedAt(m *pool.Model) time.Time { return cmp.Or(sourceTime(m), m.Created()).UTC() }

func sourceTime(m *pool.Model) time.Time {
	if filepath.IsAbs(m.Config.Source) {
		if info, err := os.Stat(m.Config.Source); err == nil {
			return info.ModTime()
		}
	}
	return time.Time{}
}

// capabilities is empty for a model that its engine has not yet inspected. A proxy counts as a chat model, though it passes
// embeddings on too: the ollama command does not chat with a model that lists embedding.
func capabilities(m *pool.Model, d pool.Description) []string {
	able, all := d.Abilities, []string{}
	features, _ := d.Features.Get()
	generates := d.Inspected && (able.Chat || !able.Embedder && !able.Reranker)
	add := func(name string, has bool) {
		if has {
			all = append(all, name)
		}
	}
	add("completion", generates)
	add("embedding", able.Embedder && !generates)
	add("tools", features.Tools || able.Chat)
	add("insert", hasInfillTokens(d))
	add("vision", able.Images)
	// The ollama command turns thinking on for any model that lists it.
	add("thinking", features.Reasoning && m.Config.Defaults.Thinks().Or(true))
	return all
}

// hasInfillTokens is false for a proxy, whose vocabulary is unknown. An app then writes the infill's prompt itself, which
// works on any upstream.
func hasInfillTokens(d pool.Description) bool { return d.Vocab.Infill.Prefix != "" }
