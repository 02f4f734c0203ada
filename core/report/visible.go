package report

import (
	"net/http"
	"slices"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	dto "github.com/prometheus/client_model/go"
)

// Handler serves the series of those models, or all the metrics if it is given none. A caller that is limited to
// some models gets nothing about the whole server either, since that tells of the others.
func (m *Metrics) Handler(models ...string) http.Handler {
	if len(models) == 0 {
		return promhttp.HandlerFor(m.registry, promhttp.HandlerOpts{})
	}
	hidden := func(series *dto.Metric) bool {
		return !slices.ContainsFunc(series.GetLabel(), func(label *dto.LabelPair) bool {
			return label.GetName() == "model" && slices.Contains(models, label.GetValue())
		})
	}
	return promhttp.HandlerFor(prometheus.GathererFunc(func() ([]*dto.MetricFamily, error) {
		families, err := m.registry.Gather()
		for _, family := range families {
			family.Metric = slices.DeleteFunc(family.Metric, hidden)
		}
		return slices.DeleteFunc(families, func(family *dto.MetricFamily) bool { return len(family.Metric) == 0 }), err
	}), promhttp.HandlerOpts{})
}
