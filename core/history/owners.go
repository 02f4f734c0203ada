package history

import (
	"context"
	"crypto/sha256"
	"database/sql"
	"encoding/hex"
	"maps"
	"slices"

	"github.com/tacho/tacho/core/config"
)

// owner is a key on a server, with the limits that were set for its rows. Every row has one, which is how servers share
// a file.
type owner struct {
	id  int64
	key string
	// server is a [config.Identity]'s name. It is empty for rows of schema 1 that no server has adopted.
	server      string
	fingerprint string
	limits      limits
	// removal is 0 while the server has the key. Otherwise it is a number shared by the owners that were removed
	// together.
	removal int64
	// requests counts its records, failures the failed ones, and size the bytes of its Responses, as of when it was read.
	requests, failures, size int64
}

// owners holds, for one transaction, the owners of this server and those that belong to no server.
type owners struct {
	config *config.Config
	list   []*owner
}

func (d *database) owners(tx *sql.Tx) (*owners, error) {
	o := &owners{config: d.config.Load()}
	return o, o.load(tx)
}

func (o *owners) load(tx *sql.Tx) (err error) {
	o.list, err = selectOwners(tx, "server IN (?, '')", o.config.Identity.Name)
	return err
}

const ownerColumns = "id, key, server, fingerprint, request_retention, max_requests, response_retention, max_size, removal"

func selectOwners(tx *sql.Tx, condition string, args ...any) (list []*owner, err error) {
	query := "SELECT " + ownerColumns + ", requests, failures, size FROM owners WHERE " + condition + " ORDER BY id"
	err = each(context.Background(), tx, query, args, func(rows *sql.Rows) error {
		w := new(owner)
		list = append(list, w)
		return rows.Scan(&w.id, &w.key, &w.server, &w.fingerprint, into(&w.limits.requestRetention), &w.limits.maxRequests,
			into(&w.limits.responseRetention), &w.limits.maxSize, &w.removal, &w.requests, &w.failures, &w.size)
	})
	return list, err
}

func (w *owner) save(tx *sql.Tx) error {
	l := w.limits
	_, err := tx.Exec("INSERT INTO owners ("+ownerColumns+") VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9) "+
		"ON CONFLICT DO UPDATE SET ("+ownerColumns+") = (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9)",
		w.id, w.key, w.server, w.fingerprint, int64(l.requestRetention), l.maxRequests, int64(l.responseRetention), l.maxSize, w.removal)
	return err
}

// keys are the names under which the server stores. With no key, that is the empty one.
func (o *owners) keys() []string {
	if len(o.config.Keys) == 0 {
		return []string{""}
	}
	return slices.Sorted(maps.Keys(o.config.Keys))
}

// fingerprint identifies a key by its name and secret, and is the same on every server. A key that was removed while
// its request ran keeps its latest fingerprint or, if the file has none, gets one that is unique to this server.
func (o *owners) fingerprint(key string) string {
	secret := sha256.Sum256([]byte(o.config.Identity.Name))
	if k, ok := o.config.Keys[key]; ok {
		secret = k.Digest()
	} else if own := o.own(key); own != nil {
		return own[len(own)-1].fingerprint
	}
	sum := sha256.Sum256(append(secret[:], key...))
	return hex.EncodeToString(sum[:])
}

// own returns the server's owners of that name, the latest last.
func (o *owners) own(key string) (own []*owner) {
	for _, w := range o.list {
		if w.server == o.config.Identity.Name && w.key == key {
			own = append(own, w)
		}
	}
	return own
}

// legacyOwner returns the owner for a key in schema 1 rows, which recorded only its name. That is the server's first
// owner of that name. If there is none and the config lacks the key, it counts as removed.
func (o *owners) legacyOwner(key string) owner {
	if own := o.own(key); own != nil {
		return *own[0]
	}
	w := owner{fingerprint: o.fingerprint(key)}
	if key != "" && !slices.Contains(o.keys(), key) {
		w.removal = 1
	}
	return w
}

// configured returns an owner as it will be once the config is registered. Schema 1 rows do not say which server stored
// them, so a server gets them only if it sets history.adopt. A server without keys never gets rows that a key stored.
func (o *owners) configured(w owner) owner {
	c := o.config
	if w.server == "" && c.History.Adopt && (w.key == "" || len(c.Keys) > 0) {
		legacyOwner := o.legacyOwner(w.key)
		w.server, w.fingerprint, w.removal, w.limits = c.Identity.Name, legacyOwner.fingerprint, legacyOwner.removal, limitsOf(c)
	}
	if w.server == c.Identity.Name {
		w.limits, w.removal = w.limits.changedBy(c), o.removal(&w)
	}
	return w
}

// hasUnadoptedRows reports whether there are rows that belong to no server.
func (o *owners) hasUnadoptedRows() bool {
	return slices.ContainsFunc(o.list, func(w *owner) bool { return w.server == "" && w.requests+w.size > 0 })
}

// removal returns w's removal number under the current config. It distinguishes a key whose secret was replaced from a
// new key that reuses an old name, since in the second case the name was absent in between. If a removed secret
// returns, so do the owners that were removed with it.
func (o *owners) removal(w *owner) int64 {
	_, present := o.config.Keys[w.key]
	switch {
	case w.key == "" || present == (w.removal == 0):
		return w.removal
	case !present:
		own := o.own(w.key)
		return own[len(own)-1].id + 1
	}
	fingerprint := o.fingerprint(w.key)
	if slices.ContainsFunc(o.own(w.key), func(other *owner) bool { return other.removal == w.removal && other.fingerprint == fingerprint }) {
		return 0
	}
	return w.removal
}

// register puts the config's limits on the server's rows, and records its keys.
func (o *owners) register(tx *sql.Tx) error {
	next := make([]*owner, len(o.list))
	for i, w := range o.list {
		if next[i] = new(o.configured(*w)); *next[i] != *w {
			if err := next[i].save(tx); err != nil {
				return err
			}
		}
	}
	o.list = next
	for _, key := range o.keys() {
		fingerprint := o.fingerprint(key)
		if slices.ContainsFunc(o.own(key), func(w *owner) bool { return w.fingerprint == fingerprint }) {
			continue
		}
		if _, err := o.idFor(tx, key); err != nil {
			return err
		}
	}
	return nil
}

// idFor returns the owner of a key's new rows, which it adds if there is none.
func (o *owners) idFor(tx *sql.Tx, key string) (int64, error) {
	want := &owner{key: key, server: o.config.Identity.Name, fingerprint: o.fingerprint(key), limits: limitsOf(o.config)}
	for _, w := range o.list {
		if w.key == key && w.server == want.server && w.fingerprint == want.fingerprint && w.limits == want.limits {
			return w.id, nil
		}
	}
	if err := tx.QueryRow("SELECT coalesce(max(id), 0) + 1 FROM owners").Scan(&want.id); err != nil {
		return 0, err
	}
	o.list = append(o.list, want)
	return want.id, want.save(tx)
}
