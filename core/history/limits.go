package history

import (
	"cmp"
	"context"
	"database/sql"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/tacho/tacho/core/config"
)

// limits are kept in the file beside the rows that they were set for, so that those expire even if their server
// never runs again. 0 is no limit.
type limits struct {
	requestRetention, responseRetention time.Duration
	maxRequests, maxSize                int64
}

func limitsOf(c *config.Config) limits {
	return limits{c.History.Retention, c.Responses.Retention, int64(c.History.MaxRequests), int64(c.Responses.MaxSize)}
}

// changedBy gives the limits of a server's earlier rows under its new config. A default changes none of them,
// since a flag or a variable may only have been left out.
func (l limits) changedBy(c *config.Config) limits {
	next := limitsOf(c)
	for _, key := range c.Identity.Given {
		switch key {
		case "history.retention":
			l.requestRetention = next.requestRetention
		case "history.max_requests":
			l.maxRequests = next.maxRequests
		case "responses.retention":
			l.responseRetention = next.responseRetention
		case "responses.max_size":
			l.maxSize = next.maxSize
		}
	}
	return l
}

// cutoff is the time, in microseconds, before which things have expired.
func cutoff(retention time.Duration) int64 {
	if retention <= 0 {
		return 0
	}
	return time.Now().Add(-retention).UnixMicro()
}

// expired is SQL for the rowids of every server's expired rows in a table. It takes the time now, and a count.
func expired(table, retention string) string {
	return "SELECT r.rowid FROM owners o CROSS JOIN " + table + " r INDEXED BY " + table + "_by_owner " +
		"WHERE o." + retention + " > 0 AND r.owner = o.id AND r.key = o.key AND r.created < ? - o." + retention + " / 1000 LIMIT ?"
}

// usage is what one key stores under one set of limits, summed over its owners.
type usage struct {
	key  string
	ids  []string
	held int64
	// failures counts its requests that failed.
	failures int64
}

// oldest is SQL for the rowids of the key's oldest rows in a table. It takes the key, and a count.
func (u *usage) oldest(table string) string {
	return "SELECT rowid FROM " + table + " INDEXED BY " + table + "_by_owner " +
		"WHERE owner IN (" + strings.Join(u.ids, ", ") + ") AND key = ? ORDER BY created LIMIT ?"
}

// oldestFailures is [usage.oldest] for the requests that failed.
func (u *usage) oldestFailures() string {
	return "SELECT rowid FROM requests INDEXED BY requests_failed_by_owner " +
		"WHERE owner IN (" + strings.Join(u.ids, ", ") + ") AND key = ? AND " + isFailed + " ORDER BY created LIMIT ?"
}

// usages groups this server's keys by their limits. Other servers are left out, since only a server's own writes can
// exceed its limits.
func (o *owners) usages(held func(*owner) int64) map[limits][]*usage {
	usages := map[limits][]*usage{}
	for _, w := range o.list {
		if w.server != o.config.Identity.Name {
			continue
		}
		keys := usages[w.limits]
		i := slices.IndexFunc(keys, func(u *usage) bool { return u.key == w.key })
		if i < 0 {
			i, keys = len(keys), append(keys, &usage{key: w.key})
		}
		keys[i].ids, keys[i].held = append(keys[i].ids, strconv.FormatInt(w.id, 10)), keys[i].held+held(w)
		keys[i].failures += w.failures
		usages[w.limits] = keys
	}
	return usages
}

func requestsHeld(w *owner) int64 { return w.requests }
func bytesHeld(w *owner) int64    { return w.size }

func byFailures(a, b *usage) int { return cmp.Compare(a.failures, b.failures) }

// overLimit returns the key that holds most, or nil if together they are within the limit.
func overLimit(keys []*usage, limit int64) *usage {
	var total int64
	for _, u := range keys {
		total += u.held
	}
	if limit == 0 || total <= limit {
		return nil
	}
	return slices.MaxFunc(keys, func(a, b *usage) int { return cmp.Compare(a.held, b.held) })
}

// hasRoom reports whether a Response would survive the eviction that it causes. Other keys are evicted only until they
// hold as much as it does.
func (o *owners) hasRoom(key string, size int64) bool {
	l, total := limitsOf(o.config), size
	for _, u := range o.usages(bytesHeld)[l] {
		if u.key != key {
			total += min(u.held, size)
		}
	}
	return l.maxSize == 0 || total <= l.maxSize
}

// pruneRequests removes requests that are past the limits. One call removes more than a batch adds, but not so many as
// to lock the file for long.
func pruneRequests(tx *sql.Tx, o *owners, changes summaries) (removed int, err error) {
	const most = 2 * batchSize
	remove := func(rowids string, args ...any) error {
		query := "DELETE FROM requests WHERE rowid IN (" + rowids + ") RETURNING " + requestColumns
		return each(context.Background(), tx, query, args, func(rows *sql.Rows) error {
			r, err := scanRequest(rows)
			changes.add(r, -1)
			removed++
			return err
		})
	}
	if err := remove(expired("requests", "request_retention"), time.Now().UnixMicro(), most); err != nil {
		return removed, err
	}
	if err := o.load(tx); err != nil {
		return removed, err
	}
	for l, keys := range o.usages(requestsHeld) {
		lostFailures, losses := map[*usage]int{}, map[*usage]int{}
		for range most - removed {
			u := overLimit(keys, l.maxRequests)
			if u == nil {
				break
			}
			// A refusal costs its key nothing, so a loop of them would otherwise push out the rows of real work.
			if failing := slices.MaxFunc(keys, byFailures); failing.failures > max(l.maxRequests/10, 1) {
				u = failing
				u.failures--
				lostFailures[u]++
			} else {
				losses[u]++
			}
			u.held--
		}
		for u, count := range lostFailures {
			if err := remove(u.oldestFailures(), u.key, count); err != nil {
				return removed, err
			}
		}
		for u, count := range losses {
			if err := remove(u.oldest("requests"), u.key, count); err != nil {
				return removed, err
			}
		}
	}
	return removed, nil
}

// pruneResponses removes at most a batch that have expired or, once there are none, that are past max_size.
func pruneResponses(tx *sql.Tx, o *owners) (removed int, err error) {
	result, err := tx.Exec("DELETE FROM responses WHERE rowid IN ("+expired("responses", "response_retention")+")", time.Now().UnixMicro(), batchSize)
	if err != nil {
		return 0, err
	}
	if n, _ := result.RowsAffected(); n > 0 {
		return int(n), nil
	}
	return evictResponses(tx, o)
}

// evictResponses removes at most a batch of those that are past max_size.
func evictResponses(tx *sql.Tx, o *owners) (removed int, err error) {
	if err := o.load(tx); err != nil {
		return 0, err
	}
	for l, keys := range o.usages(bytesHeld) {
		for u := overLimit(keys, l.maxSize); u != nil && removed < batchSize; u = overLimit(keys, l.maxSize) {
			var size int64
			if err := tx.QueryRow("DELETE FROM responses WHERE rowid = ("+u.oldest("responses")+") RETURNING size", u.key, 1).Scan(&size); err != nil {
				return removed, err
			}
			removed, u.held = removed+1, u.held-size
		}
	}
	return removed, nil
}
