package wire

import (
	"encoding/json"

	"github.com/tacho/tacho/sdk/requestkey"
)

// readExtra looks up a key that an engine declares, under any of its spellings. It returns the client's spelling, and
// the value in the form that the engine takes. The value is nil if the client did not send the key.
func readExtra(body Object, name string) (string, json.RawMessage) {
	key, known := engineKeysBySpelling[name]
	if !known || key.name() != name {
		key = peerKey{spellings: []string{name}}
	}
	v := body.Peek(key.spellings...)
	if !v.IsSet() {
		return name, nil
	}
	return v.path, key.value(v)
}

// The functions below convert the other forms in which clients send a key's value.

func dryWindow(v Value) json.RawMessage { return requestkey.DRYWindowValue(v.path, v.Raw()) }

// stringAsList makes a string the only item of a list. It is not split at its commas.
func stringAsList(v Value) json.RawMessage {
	if !v.IsString() {
		return v.Raw()
	}
	return json.RawMessage("[" + v.json.Raw + "]")
}

// stringAsIDs makes a list of a string of token ids.
func stringAsIDs(v Value) json.RawMessage {
	if !v.IsString() {
		return v.Raw()
	}
	return jsonList(append([]int32{}, readIDs(v)...))
}

// samplerLetters are llama-server's short names for its samplers.
var samplerLetters = map[rune]string{
	'e': "penalties", 'd': "dry", 's': "top_n_sigma", 'k': "top_k", 'y': "typ_p", 'p': "top_p", 'm': "min_p", 'x': "xtc",
	't': "temperature", 'a': "adaptive_p", 'i': "infill",
}

// lettersAsSamplers makes a list of names of a string of samplerLetters.
func lettersAsSamplers(v Value) json.RawMessage {
	if !v.IsString() {
		return v.Raw()
	}
	names := []string{}
	for _, letter := range v.json.Str {
		names = append(names, samplerLetters[letter])
	}
	return jsonList(names)
}

func jsonList[T int32 | string](list []T) json.RawMessage {
	raw, _ := json.Marshal(list) // Numbers and strings cannot fail.
	return raw
}
