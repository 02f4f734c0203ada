package report

import (
	"net/http"
	"slices"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	dto "github.com/prometheus/client_model/go"
)

// cacheMetrics are those whose change over one request would count its cache hit.
var cacheMetrics = []string{
	"llamacpp:prompt_tokens_total", "llamacpp:prompt_tokens_cached_total", "tacho_cache_lost_tokens_total", "tacho_kv_cache_used_tokens",
	"tacho_cache_known_tokens_total",
}

// Handler serves the series of those models, or of all if it is given none. A caller that is limited to
// some models gets nothing about the whole server either, since that tells of the others.
func (m *Metrics) Handler(models []string, hideCache bool) http.Handler {
	hidden := func(series *dto.Metric) bool {
		return len(models) > 0 && !slices.ContainsFunc(series.GetLabel(), func(label *dto.LabelPair) bool {
			return label.GetName() == "model" && slices.Contains(models, label.GetValue())
		})
	}
	return promhttp.HandlerFor(prometheus.GathererFunc(func() ([]*dto.MetricFamily, error) {
		families, err := m.registry.Gather()
		for _, family := range families {
			family.Metric = slices.DeleteFunc(family.Metric, hidden)
		}
		return slices.DeleteFunc(families, func(family *dto.MetricFamily) bool {
			return len(family.Metric) == 0 || hideCache && slices.Contains(cacheMetrics, family.GetName())
		}), err
	}), promhttp.HandlerOpts{})
}
