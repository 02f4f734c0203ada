package history

import (
	"database/sql"
	"errors"
	"time"
)

// widths are the periods of the summaries, in microseconds. Each is a multiple of the next.
var widths = []int64{(15 * time.Minute).Microseconds(), time.Minute.Microseconds(), (5 * time.Second).Microseconds()}

type labels struct{ key, model, outcome string }

type period struct {
	width, start, owner int64
	labels
}

// summaries holds the changes that a transaction must apply to the summaries table.
type summaries map[period]tally

func (s summaries) add(r Request, sign int64) {
	created := r.Arrived.UnixMicro()
	for _, width := range widths {
		entry(s, period{width, created - created%width, r.owner, labels{r.Key, r.Model, r.Outcome}}).add(r, sign)
	}
}

// entry returns the tally under a key, which it makes if there is none.
func entry[K comparable](tallies map[K]tally, key K) tally {
	t, ok := tallies[key]
	if !ok {
		t = tally{}
		tallies[key] = t
	}
	return t
}

func (s summaries) apply(tx *sql.Tx) error {
	if len(s) == 0 {
		return nil
	}
	take, err := tx.Prepare("DELETE FROM summaries WHERE (width, start, key, model, outcome, owner) = (?, ?, ?, ?, ?, ?) RETURNING tally")
	if err != nil {
		return err
	}
	defer take.Close()
	put, err := tx.Prepare("INSERT INTO summaries VALUES (?, ?, ?, ?, ?, ?, ?)")
	if err != nil {
		return err
	}
	defer put.Close()
	for p, t := range s {
		var stored []byte
		if err := take.QueryRow(p.width, p.start, p.key, p.model, p.outcome, p.owner).Scan(&stored); err != nil && !errors.Is(err, sql.ErrNoRows) {
			return err
		}
		if t.mergeEncoded(stored); *t.at(requestCount) > 0 {
			if _, err := put.Exec(p.width, p.start, p.key, p.model, p.outcome, p.owner, t.encode()); err != nil {
				return err
			}
		}
	}
	return nil
}
