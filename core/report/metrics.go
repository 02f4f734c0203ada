package report

import (
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promauto"
)

// Metrics is the Prometheus view of the records. It keeps llama-server's names where that has one.
type Metrics struct {
	registry *prometheus.Registry
	// shared has the names of the models for which a cache hit has been withheld from a client.
	shared sync.Map

	prompt, cached, predicted, drafted, accepted *prometheus.CounterVec
	promptSeconds, predictedSeconds              *prometheus.CounterVec
	requests, loads, unloads, restarts, lost     *prometheus.CounterVec
	unwritten, cacheKnown, waited                *prometheus.CounterVec
	writeErrors, denied                          prometheus.Counter
	processing, deferred, bandwidth              *prometheus.GaugeVec
	queue, firstToken, prefill, decode, whole    *prometheus.HistogramVec
	batchSize, bandwidthShare                    *prometheus.HistogramVec
}

// NewMetrics returns metrics with no models.
func NewMetrics() *Metrics {
	registry := prometheus.NewRegistry()
	registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	factory, model := promauto.With(registry), []string{"model"}
	counter := func(name, help string, labels ...string) *prometheus.CounterVec {
		return factory.NewCounterVec(prometheus.CounterOpts{Name: name, Help: help}, append(labels, "model"))
	}
	gauge := func(name, help string) *prometheus.GaugeVec {
		return factory.NewGaugeVec(prometheus.GaugeOpts{Name: name, Help: help}, model)
	}
	bucketed := func(name, help string, buckets ...float64) *prometheus.HistogramVec {
		return factory.NewHistogramVec(prometheus.HistogramOpts{Name: name, Help: help, Buckets: buckets}, model)
	}
	histogram := func(name, help string) *prometheus.HistogramVec {
		return bucketed(name, help, .005, .01, .025, .05, .1, .25, .5, 1, 2.5, 5, 10, 25, 50, 100, 250, 600)
	}
	unwritten := factory.NewCounterVec(prometheus.CounterOpts{
		Name: "tacho_history_dropped_total", Help: "Records of requests, and Responses, that could not be stored.",
	}, []string{"kind"})
	unwritten.WithLabelValues("request")
	unwritten.WithLabelValues("response")
	return &Metrics{
		registry:         registry,
		prompt:           counter("llamacpp:prompt_tokens_total", "Prompt tokens computed, without those from the cache."),
		cached:           counter("llamacpp:prompt_tokens_cached_total", "Prompt tokens reused from the cache."),
		predicted:        counter("llamacpp:tokens_predicted_total", "Tokens generated."),
		promptSeconds:    counter("llamacpp:prompt_seconds_total", "Time that requests spent in prefill."),
		predictedSeconds: counter("llamacpp:tokens_predicted_seconds_total", "Time that requests spent decoding."),
		drafted:          counter("llamacpp:spec_decode_num_draft_tokens_total", "Draft tokens proposed."),
		accepted:         counter("llamacpp:spec_decode_num_accepted_tokens_total", "Draft tokens kept."),
		processing:       gauge("llamacpp:requests_processing", "Requests that an engine has admitted."),
		deferred:         gauge("llamacpp:requests_deferred", "Requests that wait for a load or for their turn."),
		requests:         counter("tacho_requests_total", "Requests that have ended.", "outcome"),
		lost:             counter("tacho_cache_lost_tokens_total", "Prompt tokens that a cache hit would have saved, as estimated.", "cause"),
		cacheKnown:       counter("tacho_cache_known_tokens_total", "Prompt tokens of the requests whose cache hit is known."),
		loads:            counter("tacho_model_loads_total", "Attempts to load a model.", "outcome"),
		unloads:          counter("tacho_model_unloads_total", "Unloads of a loaded model.", "reason"),
		restarts:         counter("tacho_engine_restarts_total", "Crashes of a loaded model's engine, each followed by a restart."),
		unwritten:        unwritten,
		writeErrors:      factory.NewCounter(prometheus.CounterOpts{Name: "tacho_history_errors_total", Help: "Failed attempts to write the history."}),
		denied:           factory.NewCounter(prometheus.CounterOpts{Name: "tacho_requests_denied_total", Help: "Requests refused for their key, Host or Origin."}),
		queue:            histogram("tacho_request_queue_seconds", "From arrival until the engine starts computing."),
		firstToken:       histogram("tacho_request_first_token_seconds", "From arrival until the first token is sampled."),
		prefill:          histogram("tacho_request_prefill_seconds", "From the engine's start until the first token."),
		decode:           histogram("tacho_request_decode_seconds", "From the first token until the last."),
		whole:            histogram("tacho_request_duration_seconds", "From arrival until the end, whatever the outcome."),
		waited:           counter(waitMetric, "Time that requests spent on anything but computing their own tokens.", "cause"),
		batchSize:        bucketed("tacho_request_batch_size", "The mean number of requests in a request's steps.", 1, 2, 4, 8, 16, 32, 64, 128),
		bandwidthShare:   bucketed("tacho_request_bandwidth_share", "The share of the memory's bandwidth that decoding reached.", .1, .25, .5, .75, 1),
		bandwidth:        gauge("tacho_model_bandwidth_bytes_per_second", "How fast the model's memory can be read, as its engine measured."),
	}
}

// AddModel creates a model's series with the value 0, including one for each reason for which it may be unloaded.
func (m *Metrics) AddModel(name string, reasons ...string) {
	for _, counter := range []*prometheus.CounterVec{
		m.prompt, m.cached, m.predicted, m.drafted, m.accepted, m.promptSeconds, m.predictedSeconds, m.restarts, m.cacheKnown,
	} {
		counter.WithLabelValues(name)
	}
	m.loads.WithLabelValues("ok", name)
	m.loads.WithLabelValues("failed", name)
	for _, reason := range reasons {
		m.unloads.WithLabelValues(reason, name)
	}
	// Otherwise Prometheus would see no increase at the first failure of each kind.
	for _, outcome := range Outcomes() {
		m.requests.WithLabelValues(outcome, name)
	}
	for _, cause := range waitNames {
		m.waited.WithLabelValues(cause, name)
	}
	m.inFlight(name, 0, 0)
}

// inFlight adds to a model's numbers of waiting and of admitted requests.
func (m *Metrics) inFlight(model string, waiting, admitted int) {
	m.deferred.WithLabelValues(model).Add(float64(waiting))
	m.processing.WithLabelValues(model).Add(float64(admitted))
}

// Loaded counts an attempt to load a model.
func (m *Metrics) Loaded(model string, ok bool) {
	outcome := "failed"
	if ok {
		outcome = "ok"
	}
	m.loads.WithLabelValues(outcome, model).Inc()
}

// Unloaded counts an unload.
func (m *Metrics) Unloaded(model, reason string) { m.unloads.WithLabelValues(reason, model).Inc() }

// Restarted counts a crash.
func (m *Metrics) Restarted(model string) { m.restarts.WithLabelValues(model).Inc() }

// HistoryFailed counts a failed write.
func (m *Metrics) HistoryFailed() { m.writeErrors.Inc() }

// HistoryDropped counts a "request" or a "response" that the history will never have.
func (m *Metrics) HistoryDropped(kind string) { m.unwritten.WithLabelValues(kind).Inc() }

func (m *Metrics) observe(r Record) {
	m.requests.WithLabelValues(r.Outcome(), r.Model).Inc()
	if r.Model == "" {
		return
	}
	if r.Withheld {
		m.shared.Store(r.Model, true)
	}
	add := func(counter *prometheus.CounterVec, value float64) {
		// A counter panics if it is made to fall.
		counter.WithLabelValues(r.Model).Add(max(value, 0))
	}
	add(m.prompt, float64(r.computed()-r.Unread))
	add(m.cached, float64(r.Cached.Or(0)))
	add(m.predicted, float64(r.Completion))
	add(m.drafted, float64(r.Drafted))
	add(m.accepted, float64(r.Accepted))
	if r.Cached.IsSet() {
		add(m.cacheKnown, float64(r.Prompt-r.Unread))
	}
	if r.Explain != nil {
		m.explain(r.Model, r.Explain)
	}
	queue, prefill, decode := r.Queue.Or(0), r.Prefill.Or(0), r.Decode.Or(0)
	add(m.promptSeconds, seconds(prefill))
	add(m.predictedSeconds, seconds(decode))

	observe := func(histogram *prometheus.HistogramVec, known bool, d time.Duration) {
		if known {
			histogram.WithLabelValues(r.Model).Observe(seconds(d))
		}
	}
	sampled := r.Completion > 0 && r.Prefill.IsSet()
	observe(m.queue, r.Queue.IsSet(), queue)
	observe(m.firstToken, r.firstToken().IsSet(), r.firstToken().Or(0))
	observe(m.prefill, sampled, prefill)
	observe(m.decode, sampled, decode)
	observe(m.whole, true, r.Duration)
}

func (m *Metrics) explain(model string, e *Explain) {
	if e.LostTokens != nil && *e.LostTokens > 0 {
		m.lost.WithLabelValues(string(e.Cause), model).Add(float64(*e.LostTokens))
	}
	for i, ms := range e.waits() {
		if ms > 0 {
			m.waited.WithLabelValues(waitNames[i], model).Add(ms / 1e3)
		}
	}
	if e.BatchSize != nil {
		m.batchSize.WithLabelValues(model).Observe(*e.BatchSize)
	}
	if e.BandwidthShare != nil {
		m.bandwidthShare.WithLabelValues(model).Observe(*e.BandwidthShare)
	}
	if e.Bandwidth > 0 {
		m.bandwidth.WithLabelValues(model).Set(float64(e.Bandwidth))
	}
}
