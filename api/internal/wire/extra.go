package wire

import "encoding/json"

// extraSpellings lists other servers' names for keys that engines declare.
var extraSpellings = map[string][]string{
	"repeat_last_n": {"penalty_range", "rep_pen_range"},
	"max_draft":     {"speculative.n_max"},
}

// readExtra returns a key that an engine declares, or nil.
func readExtra(body Object, name string) json.RawMessage {
	if value := body.Get(append([]string{name}, extraSpellings[name]...)...); value.IsSet() {
		return json.RawMessage(value.json.Raw)
	}
	return nil
}
