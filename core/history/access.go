package history

import (
	"database/sql"
	"fmt"
	"strings"
)

// Caller identifies who is asking. On a server without keys it is an admin with no Key.
type Caller struct {
	Key   string
	Admin bool
}

// Sees reports whether the caller may see the rows that a key stored on this server. An admin with no key sees only
// rows that have no key.
func (c Caller) Sees(key string) bool { return key == c.Key || c.seesOthers() }

func (c Caller) seesOthers() bool { return c.Admin && c.Key != "" }

// view is the part of a file that a caller may see.
type view struct {
	caller          Caller
	visible, hidden []owner
}

// view returns what the caller may see. A key's rows are visible only on a server that has, or once had, that key with
// the secret that stored them. So they survive a new secret or a moved config file, but an unrelated key of the same
// name cannot read them.
func (o *owners) view(tx *sql.Tx, caller Caller) (view, error) {
	// Rows without a key are hidden from nobody, so those owners matter only for when their Responses expire.
	all, err := selectOwners(tx, "size > 0 OR requests > 0 AND key != ''")
	me, v, known := o.config.Identity, view{caller: caller}, map[string]bool{}
	for _, key := range o.keys() {
		known[o.fingerprint(key)] = true
	}
	for _, stored := range o.list {
		if w := o.configured(*stored); w.server == me.Name && (caller.Admin || w.removal == 0) {
			known[w.fingerprint] = true
		}
	}
	for _, stored := range all {
		w := o.configured(*stored)
		if w.server == "" {
			w.fingerprint = o.legacyOwner(w.key).fingerprint
		}
		switch {
		case !caller.Sees(w.key):
		case w.key == "" || known[w.fingerprint]:
			v.visible = append(v.visible, w)
		default:
			v.hidden = append(v.hidden, w)
		}
	}
	return v, err
}

// requests is an SQL condition for the visible requests and summaries. It names the hidden owners, as there are usually none.
func (v view) requests() (condition string, args []any) {
	if condition = "true"; !v.caller.seesOthers() {
		condition, args = "key = ?", []any{v.caller.Key}
	}
	var hidden []string
	for _, w := range v.hidden {
		hidden, args = append(hidden, fmt.Sprintf("(%d, ?)", w.id)), append(args, w.key)
	}
	if hidden != nil {
		condition += " AND (owner, key) NOT IN (VALUES " + strings.Join(hidden, ", ") + ")"
	}
	return condition, args
}

// responses is an SQL condition for the visible Responses that have not expired.
func (v view) responses() (condition string, args []any) {
	var visible []string
	for _, w := range v.visible {
		if w.size > 0 {
			visible, args = append(visible, fmt.Sprintf("(%d, ?, %d)", w.id, cutoff(w.limits.responseRetention))), append(args, w.key)
		}
	}
	if visible == nil {
		return "false", nil
	}
	return "EXISTS (SELECT 1 FROM (VALUES " + strings.Join(visible, ", ") + ") WHERE column1 = owner AND column2 = key AND column3 <= created)", args
}
