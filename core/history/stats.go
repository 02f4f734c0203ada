package history

import (
	"context"
	"database/sql"
	"errors"
	"maps"
	"slices"
	"time"
)

// MaxPoints bounds a series. It admits a day by the minute.
const MaxPoints = 1500

// ErrTooManyPoints is a step that is too short for its window.
var ErrTooManyPoints = errors.New("too many points")

// Stats is the body of /v1/stats.
type Stats struct {
	Total  *Group   `json:"total"`
	Models []*Group `json:"models"`
	Keys   []*Group `json:"keys"`
	Series []*Group `json:"series,omitzero"`
}

// Group is the sum of some requests. Except in the total, one of the first three fields says which requests.
type Group struct {
	Model *string `json:"model,omitempty"`
	Key   *string `json:"key,omitempty"`
	Start *int64  `json:"start,omitempty"`

	Requests            int64            `json:"requests"`
	Outcomes            map[string]int64 `json:"outcomes"`
	PromptTokens        int64            `json:"prompt_tokens"`
	CachedTokens        *int64           `json:"cached_tokens,omitempty"`
	CacheKnownTokens    *int64           `json:"cache_known_tokens,omitempty"`
	CompletionTokens    int64            `json:"completion_tokens"`
	DraftTokens         int64            `json:"draft_tokens"`
	DraftAcceptedTokens int64            `json:"draft_accepted_tokens"`
	TTFTMS              *Percentiles     `json:"ttft_ms,omitempty"`
	DurationMS          *Percentiles     `json:"duration_ms,omitempty"`
	PredictedPerSecond  *Percentiles     `json:"predicted_per_second,omitempty"`

	// Withheld says that the sums hold a cached count that is only for admins.
	Withheld bool `json:"-"`
	cutShort int64
}

// HideCache removes the figures that reveal cache hits. Those include the progress of an unfinished prefill, which is
// mostly its cache hit.
func (g *Group) HideCache() {
	g.CachedTokens, g.CacheKnownTokens, g.PromptTokens = nil, nil, g.PromptTokens-g.cutShort
}

// Stats adds up the requests of a key, a model, an outcome and a window. With a step it also makes a series, which has
// a point at each multiple of the step until now.
func (s *Store) Stats(ctx context.Context, caller Caller, f Filter, step time.Duration) (*Stats, error) {
	s.flush(ctx)
	g := statsQuery{filter: f, step: step.Microseconds(), byLabels: map[labels]tally{}, byPoint: map[period]tally{}}
	from, to := f.window()
	end := min(to, time.Now().UnixMicro())
	err := s.database.search(ctx, caller, func(tx *sql.Tx, v view) error {
		if g.tx, g.view = tx, v; g.step == 0 {
			return g.gather(ctx, from, to, widths)
		}
		if f.Since.IsZero() {
			condition, args := Filter{Key: f.Key}.where(v)
			query := "SELECT coalesce(min(created), ?) FROM requests WHERE " + condition
			if err := tx.QueryRow(query, append([]any{end}, args...)...).Scan(&from); err != nil {
				return err
			}
		}
		if (end-1)/g.step-from/g.step >= MaxPoints {
			return ErrTooManyPoints
		}
		return g.gatherPoints(ctx, from, end)
	})
	if err != nil {
		return nil, err
	}
	stats := g.groups()
	if g.step > 0 {
		stats.Series = g.series(from, end)
	}
	return stats, nil
}

type statsQuery struct {
	tx       *sql.Tx
	view     view
	filter   Filter
	step     int64
	byLabels map[labels]tally
	// byPoint is keyed by the start and the outcome alone.
	byPoint map[period]tally
}

// gatherPoints is gather for a series. It uses no summary that spans two points.
func (q *statsQuery) gatherPoints(ctx context.Context, from, to int64) error {
	fitting := slices.DeleteFunc(slices.Clone(widths), func(width int64) bool { return width > q.step })
	if len(fitting) == 0 || q.step%fitting[0] == 0 {
		return q.gather(ctx, from, to, fitting)
	}
	for start := from - from%q.step; start < to; start += q.step {
		if err := q.gather(ctx, max(start, from), min(start+q.step, to), fitting); err != nil {
			return err
		}
	}
	return nil
}

// gather covers [from, to) with the widest summaries that fit, its edges with narrower ones, and the rest with requests.
func (q *statsQuery) gather(ctx context.Context, from, to int64, widths []int64) error {
	if from >= to {
		return nil
	}
	condition, args := q.filter.where(q.view)
	if len(widths) == 0 {
		return selectRequests(ctx, q.tx, q.filter.table(), condition+" AND created >= ? AND created < ?", append(args, from, to), func(r Request) {
			q.count(r.Arrived.UnixMicro(), labels{r.Key, r.Model, r.Outcome}, func(t tally) { t.add(r, 1) })
		})
	}
	width, narrower := widths[0], widths[1:]
	first, last := (from+width-1)/width*width, to/width*width
	if first >= last {
		return q.gather(ctx, from, to, narrower)
	}
	query := "SELECT start, key, model, outcome, tally FROM summaries WHERE " + condition + " AND width = ? AND start >= ? AND start < ?"
	err := each(ctx, q.tx, query, append(args, width, first, last), func(rows *sql.Rows) error {
		var (
			p    period
			data sql.RawBytes
		)
		err := rows.Scan(&p.start, &p.key, &p.model, &p.outcome, &data)
		q.count(p.start, p.labels, func(t tally) { t.mergeEncoded(data) })
		return err
	})
	if err != nil {
		return err
	}
	if err := q.gather(ctx, from, first, narrower); err != nil {
		return err
	}
	return q.gather(ctx, last, to, narrower)
}

func (q *statsQuery) count(at int64, l labels, add func(tally)) {
	if add(entry(q.byLabels, l)); q.step > 0 {
		add(entry(q.byPoint, period{start: at - at%q.step, labels: labels{outcome: l.outcome}}))
	}
}

func (q *statsQuery) groups() *Stats {
	total, models, keys := sums[bool]{}, sums[string]{}, sums[string]{}
	for l, t := range q.byLabels {
		total.add(true, l.outcome, t)
		models.add(l.model, l.outcome, t)
		keys.add(l.key, l.outcome, t)
	}
	stats := &Stats{Total: total.group(true), Models: []*Group{}, Keys: []*Group{}}
	for _, name := range slices.Sorted(maps.Keys(models)) {
		group := models.group(name)
		group.Model, stats.Models = &name, append(stats.Models, group)
	}
	for _, name := range slices.Sorted(maps.Keys(keys)) {
		group := keys.group(name)
		group.Key, stats.Keys = &name, append(stats.Keys, group)
	}
	return stats
}

func (q *statsQuery) series(from, to int64) []*Group {
	points, series := sums[int64]{}, []*Group{}
	for p, t := range q.byPoint {
		points.add(p.start, p.outcome, t)
	}
	for start := from - from%q.step; start < to && from < to; start += q.step {
		group := points.group(start)
		group.Start, series = new(start/1e6), append(series, group)
	}
	return series
}

// sums holds the tallies of each group, by outcome.
type sums[K comparable] map[K]map[string]tally

func (s sums[K]) add(group K, outcome string, t tally) {
	if s[group] == nil {
		s[group] = map[string]tally{}
	}
	entry(s[group], outcome).merge(t)
}

func (s sums[K]) group(group K) *Group {
	t, outcomes := tally{}, map[string]int64{}
	for outcome, part := range s[group] {
		t.merge(part)
		outcomes[outcome] = *part.at(requestCount)
	}
	var cached, known *int64
	if unknown := *t.at(cacheUnknown); unknown == 0 || unknown < *t.at(promptTokens) {
		cached, known = t.at(cachedTokens), new(*t.at(promptTokens)-unknown)
	}
	return &Group{
		Requests: *t.at(requestCount), Outcomes: outcomes,
		PromptTokens: *t.at(promptTokens), CachedTokens: cached, CacheKnownTokens: known, CompletionTokens: *t.at(completionTokens),
		DraftTokens: *t.at(draftTokens), DraftAcceptedTokens: *t.at(acceptedTokens),
		TTFTMS: t.percentiles(firstTokenMS), DurationMS: t.percentiles(durationMS), PredictedPerSecond: t.percentiles(tokensPerSecond),
		Withheld: *t.at(withheldCount) > 0, cutShort: *t.at(cutShort),
	}
}
