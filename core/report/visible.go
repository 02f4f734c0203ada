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
// Only an admin gets the series that would count a hit which is hidden or withheld.
func (r *Reporter) Handler(models []string, admin bool) http.Handler {
	hidden := func(name string, series *dto.Metric) bool {
		model := modelOf(series)
		if len(models) > 0 && !slices.Contains(models, model) {
			return true
		}
		_, shared := r.Metrics.shared.Load(model)
		return !admin && (shared || r.HideCache.Load()) && slices.Contains(cacheMetrics, name)
	}
	return promhttp.HandlerFor(prometheus.GathererFunc(func() ([]*dto.MetricFamily, error) {
		families, err := r.Metrics.registry.Gather()
		for _, family := range families {
			family.Metric = slices.DeleteFunc(family.Metric, func(series *dto.Metric) bool { return hidden(family.GetName(), series) })
		}
		return slices.DeleteFunc(families, func(family *dto.MetricFamily) bool { return len(family.Metric) == 0 }), err
	}), promhttp.HandlerOpts{})
}

func modelOf(series *dto.Metric) string {
	for _, label := range series.GetLabel() {
		if label.GetName() == "model" {
			return label.GetValue()
		}
	}
	return ""
}
