package report

import (
	"net/http"
	"slices"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	dto "github.com/prometheus/client_model/go"
)

// cacheMetrics are the metrics whose change over one request would reveal the size of its cache hit.
var cacheMetrics = []string{
	"llamacpp:prompt_tokens_total", "llamacpp:prompt_tokens_cached_total", "tacho_cache_lost_tokens_total", "tacho_kv_cache_used_tokens",
	"tacho_cache_known_tokens_total",
}

const waitMetric = "tacho_request_wait_seconds_total"

// hiddenWaits maps each wait that reveals a cache hit to the wait that it is added to, as in [Explain.withoutCache].
var hiddenWaits = map[string]string{"restore": "prepare", "prefix": "busy"}

// Handler serves the series of those models, or of all models if there are none. A caller that is limited to some
// models gets no server-wide series, since those reveal the others. Only an admin gets the series that would reveal a
// hidden or withheld cache hit.
func (r *Reporter) Handler(models []string, admin bool) http.Handler {
	hidesCache := func(model string) bool {
		_, shared := r.Metrics.shared.Load(model)
		return !admin && (shared || r.HideCache.Load())
	}
	hidden := func(name string, series *dto.Metric) bool {
		model := label(series, "model")
		return len(models) > 0 && !slices.Contains(models, model) || hidesCache(model) && slices.Contains(cacheMetrics, name)
	}
	return promhttp.HandlerFor(prometheus.GathererFunc(func() ([]*dto.MetricFamily, error) {
		families, err := r.Metrics.registry.Gather()
		for _, family := range families {
			family.Metric = slices.DeleteFunc(family.Metric, func(series *dto.Metric) bool { return hidden(family.GetName(), series) })
			if family.GetName() == waitMetric {
				family.Metric = foldWaits(family.Metric, hidesCache)
			}
		}
		return slices.DeleteFunc(families, func(family *dto.MetricFamily) bool { return len(family.Metric) == 0 }), err
	}), promhttp.HandlerOpts{})
}

// foldWaits moves the hidden waits of those models into the ones that are shown.
func foldWaits(all []*dto.Metric, hidesCache func(model string) bool) (shown []*dto.Metric) {
	moved := map[[2]string]float64{}
	for _, series := range all {
		model := label(series, "model")
		if into, hidden := hiddenWaits[label(series, "cause")]; hidden && hidesCache(model) {
			moved[[2]string{model, into}] = series.GetCounter().GetValue()
		} else {
			shown = append(shown, series)
		}
	}
	for _, series := range shown {
		series.Counter.Value = new(series.GetCounter().GetValue() + moved[[2]string{label(series, "model"), label(series, "cause")}])
	}
	return shown
}

func label(series *dto.Metric, name string) string {
	for _, l := range series.GetLabel() {
		if l.GetName() == name {
			return l.GetValue()
		}
	}
	return ""
}
