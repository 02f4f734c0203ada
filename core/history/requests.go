package history

import (
	"context"
	"database/sql"
	"encoding/json"
	"slices"
	"strings"
	"time"

	"github.com/tacho/tacho/core/report"
	"github.com/tacho/tacho/sdk"
)

// Request is a record as it is kept: with its outcome in place of its error.
type Request struct {
	report.Record
	Outcome string
	owner   int64
}

// Failed is a [Filter.Outcome] that matches every outcome except "ok" and "cancelled".
const Failed = "failed"

// isFailed must match the condition of the schema's partial indexes word for word, or SQLite will not use them.
const isFailed = "outcome NOT IN ('ok', 'cancelled')"

// Filter chooses requests. A field that is empty chooses all.
type Filter struct {
	ID, Key, Model, Outcome string
	// Since is the first instant of the window, and Until the first after it.
	Since, Until time.Time
}

// where returns the SQL condition for a view and all of the filter except its times.
func (f Filter) where(v view) (condition string, args []any) {
	if condition, args = v.requests(); f.Outcome == Failed {
		condition, f.Outcome = condition+" AND "+isFailed, ""
	}
	for _, column := range [][2]string{{"id", f.ID}, {"key", f.Key}, {"model", f.Model}, {"outcome", f.Outcome}} {
		if column[1] != "" {
			condition, args = condition+" AND "+column[0]+" = ?", append(args, column[1])
		}
	}
	return condition, args
}

// table returns the FROM clause. For failures it forces their index, because given a key or a model SQLite would scan
// all of its rows instead.
func (f Filter) table() string {
	if f.Outcome == Failed && f.ID == "" {
		return "requests INDEXED BY requests_failed"
	}
	return "requests"
}

func (f Filter) window() (from, to int64) {
	if to = 1 << 62; !f.Until.IsZero() {
		to = f.Until.UnixMicro()
	}
	return max(f.Since.UnixMicro(), 0), to
}

// Request returns one record that the caller may see.
func (s *Store) Request(ctx context.Context, caller Caller, id string) (r Request, err error) {
	s.mu.Lock()
	i := slices.IndexFunc(s.pending, func(r Request) bool { return r.ID == id && caller.Sees(r.Key) })
	if i >= 0 {
		r = s.pending[i]
	}
	s.mu.Unlock()
	if i < 0 {
		err = s.database.read(ctx, caller, func(tx *sql.Tx, v view) error {
			condition, args := v.requests()
			return selectRequests(ctx, tx, "requests", condition+" AND id = ?", append(args, id), func(found Request) { r = found })
		})
	}
	if err == nil && r.ID == "" {
		return Request{}, ErrNotFound
	}
	return r, err
}

// Requests lists at most limit records, the newest first. If after is an id, they begin past that request.
func (s *Store) Requests(ctx context.Context, caller Caller, f Filter, after string, limit int) (page []Request, err error) {
	s.flush(ctx)
	err = s.database.search(ctx, caller, func(tx *sql.Tx, v view) error {
		from, to := f.window()
		condition, args := f.where(v)
		if after != "" {
			var created, seq int64
			visible, names := Filter{ID: after, Key: f.Key}.where(v)
			if err := tx.QueryRow("SELECT created, seq FROM requests WHERE "+visible, names...).Scan(&created, &seq); err != nil {
				return orNotFound(err)
			}
			condition, args, to = condition+" AND (created < ? OR seq < ?)", append(args, created, seq), min(to, created+1)
		}
		return selectRequests(ctx, tx, f.table(), condition+" AND created >= ? AND created < ? ORDER BY created DESC, seq DESC LIMIT ?",
			append(args, from, to, limit), func(r Request) { page = append(page, r) })
	})
	return page, err
}

const requestColumns = "id, created, api, key, model, outcome, prompt, unread, cached, completion, reasoning, " +
	"drafted, accepted, decode_tokens, load, queue, prefill, decode, duration, outside, explanation, owner, recomputed, first_token, withheld, " +
	"swap, priority, failure"

func insertRequests(tx *sql.Tx, o *owners, batch []Request, changes summaries) error {
	if len(batch) == 0 {
		return nil
	}
	// A commit that was reported as failed may yet have happened.
	insert, err := tx.Prepare("INSERT INTO requests (" + requestColumns + ") VALUES (?" +
		strings.Repeat(", ?", strings.Count(requestColumns, ",")) + ") ON CONFLICT (id) DO NOTHING")
	if err != nil {
		return err
	}
	defer insert.Close()
	ids := map[string]int64{}
	for _, r := range batch {
		if _, known := ids[r.Key]; !known {
			if ids[r.Key], err = o.idFor(tx, r.Key); err != nil {
				return err
			}
		}
		r.owner = ids[r.Key]
		var explanation any
		if data, err := json.Marshal(r.Explain); err == nil && r.Explain != nil {
			explanation = string(data)
		}
		result, err := insert.Exec(r.ID, r.Arrived.UnixMicro(), r.API, r.Key, r.Model, r.Outcome,
			r.Prompt, r.Unread, nullable(r.Cached), r.Completion, nullable(r.Reasoning), r.Drafted, r.Accepted, r.DecodeTokens,
			int64(r.Waited.Load), nullable(r.Queue), nullable(r.Prefill), nullable(r.Decode), int64(r.Duration), r.Outside, explanation, r.owner,
			r.Recomputed, nullable(r.FirstToken), r.Withheld, int64(r.Waited.Swap), int64(r.Priority), string(r.Failure))
		if err != nil {
			return err
		}
		if n, _ := result.RowsAffected(); n > 0 {
			changes.add(r, 1)
		}
	}
	return nil
}

func selectRequests(ctx context.Context, tx *sql.Tx, table, condition string, args []any, visit func(Request)) error {
	return each(ctx, tx, "SELECT "+requestColumns+" FROM "+table+" WHERE "+condition, args, func(rows *sql.Rows) error {
		r, err := scanRequest(rows)
		visit(r)
		return err
	})
}

func scanRequest(rows *sql.Rows) (r Request, err error) {
	var (
		created     int64
		explanation []byte
	)
	err = rows.Scan(&r.ID, &created, &r.API, &r.Key, &r.Model, &r.Outcome,
		into(&r.Prompt), into(&r.Unread), intoOpt(&r.Cached), into(&r.Completion), intoOpt(&r.Reasoning),
		into(&r.Drafted), into(&r.Accepted), into(&r.DecodeTokens),
		into(&r.Waited.Load), intoOpt(&r.Queue), intoOpt(&r.Prefill), intoOpt(&r.Decode), into(&r.Duration), &r.Outside, &explanation, &r.owner,
		into(&r.Recomputed), intoOpt(&r.FirstToken), &r.Withheld, into(&r.Waited.Swap), into(&r.Priority), (*string)(&r.Failure))
	if r.Arrived = time.UnixMicro(created); err == nil && explanation != nil {
		err = json.Unmarshal(explanation, &r.Explain)
	}
	return r, err
}

type number interface{ ~int | ~int64 }

func nullable[T number](o sdk.Opt[T]) any {
	if n, ok := o.Get(); ok {
		return int64(n)
	}
	return nil
}

// integer scans an integer column, and ignores NULL. database/sql would convert the value through a string.
type integer func(int64)

func (set integer) Scan(value any) error {
	if n, ok := value.(int64); ok {
		set(n)
	}
	return nil
}

func into[T number](field *T) integer { return func(n int64) { *field = T(n) } }

func intoOpt[T number](field *sdk.Opt[T]) integer { return func(n int64) { *field = sdk.Some(T(n)) } }
