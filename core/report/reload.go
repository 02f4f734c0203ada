package report

import "github.com/prometheus/client_golang/prometheus"

// WatchReloads has each scrape ask whether the last attempt to reload the config failed.
func (m *Metrics) WatchReloads(failed func() bool) {
	m.registry.MustRegister(prometheus.NewGaugeFunc(prometheus.GaugeOpts{
		Name: "tacho_config_reload_failed", Help: "1 if the last reload of the config failed, so that an older one is in force.",
	}, func() float64 {
		if failed() {
			return 1
		}
		return 0
	}))
}
