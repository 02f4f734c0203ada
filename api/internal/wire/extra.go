package wire

import (
	"encoding/json"
	"slices"
)

// declarableKeys adds to engineKeys the other keys that engines declare, and that other servers spell differently.
var declarableKeys = slices.Concat(engineKeys, []peerKey{spelled("dry_penalty_last_n dry_range", nil), spelled("max_draft speculative.n_max", nil)})

// samplerLetters are llama-server's short names.
var samplerLetters = map[rune]string{
	'e': "penalties", 'd': "dry", 's': "top_n_sigma", 'k': "top_k", 'y': "typ_p", 'p': "top_p", 'm': "min_p", 'x': "xtc",
	't': "temperature", 'a': "adaptive_p", 'i': "infill",
}

func spellingsOf(name string) []string {
	for _, key := range declarableKeys {
		if key.spellings[0] == name {
			return key.spellings
		}
	}
	return []string{name}
}

// readExtra returns a key that an engine declares, as the client spelled it, and its value or nil.
func readExtra(body Object, name string) (string, json.RawMessage) {
	value := body.Peek(spellingsOf(name)...)
	if !value.IsSet() {
		return name, nil
	}
	return value.path, normalized(name, value)
}

// normalized writes a value as the key of that name takes it.
func normalized(name string, v Value) json.RawMessage {
	switch {
	case v.path == "dry_range" && name != v.path && v.IsNumber() && v.json.Num == 0:
		// tabbyAPI's 0 is the whole context, and llama.cpp's is none of it.
		return json.RawMessage("-1")
	case (name == "banned_strings" || name == "bad_words") && v.IsString():
		// Its commas are its own.
		return json.RawMessage("[" + v.json.Raw + "]")
	case name == "allowed_token_ids" && v.IsString():
		return jsonList(append([]int32{}, readIDs(v)...))
	case name == "samplers" && v.IsString():
		names := []string{}
		for _, letter := range v.json.Str {
			names = append(names, samplerLetters[letter])
		}
		return jsonList(names)
	}
	return v.Raw()
}

func jsonList[T int32 | string](list []T) json.RawMessage {
	raw, _ := json.Marshal(list) // Numbers and strings cannot fail.
	return raw
}
