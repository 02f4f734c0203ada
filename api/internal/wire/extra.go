package wire

import "encoding/json"

// extraSpellings lists other servers' names for keys that engines declare.
var extraSpellings = map[string][]string{
	"repeat_last_n":      {"penalty_range", "repetition_range", "repetition_penalty_range", "rep_pen_range"},
	"dry_penalty_last_n": {"dry_range"},
	"top_n_sigma":        {"nsigma"},
	"typical_p":          {"typical"},
	"min_tokens":         {"min_length"},
	"max_draft":          {"speculative.n_max"},
}

// readExtra returns a key that an engine declares, as the client spelled it, and its value or nil.
func readExtra(body Object, name string) (string, json.RawMessage) {
	value := body.Get(append([]string{name}, extraSpellings[name]...)...)
	switch {
	case !value.IsSet():
		return name, nil
	case name == "dry_penalty_last_n" && value.path == "dry_range" && value.IsNumber() && value.json.Num == 0:
		// tabbyAPI's 0 is the whole context, and llama.cpp's is none of it.
		return value.path, json.RawMessage("-1")
	}
	return value.path, value.Raw()
}
