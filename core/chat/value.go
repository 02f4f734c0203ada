package chat

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/ardanlabs/jinja"
)

const maxJSONDepth = 128

// fromJSON builds a template's value from JSON, passing every string and key through mask.
// Templates print what they are given, so key order is kept and 1.0 stays apart from 1.
func fromJSON(data []byte, mask func(string) string) (jinja.Value, error) {
	if !json.Valid(data) {
		return jinja.Value{}, errors.New("not valid JSON")
	}
	dec := json.NewDecoder(bytes.NewReader(data))
	dec.UseNumber()
	return readValue(dec, mask, 0)
}

func readValue(dec *json.Decoder, mask func(string) string, depth int) (jinja.Value, error) {
	token, err := dec.Token()
	if err != nil {
		return jinja.Value{}, err
	}
	if s, ok := token.(string); ok {
		return jinja.NewString(mask(s)), nil
	}
	open, ok := token.(json.Delim)
	if !ok {
		return jinja.FromGoValue(token), nil
	}
	if depth == maxJSONDepth {
		return jinja.Value{}, fmt.Errorf("nested more than %d levels deep", maxJSONDepth)
	}

	var items []jinja.Value
	for dec.More() {
		item, err := readValue(dec, mask, depth+1)
		if err != nil {
			return jinja.Value{}, err
		}
		items = append(items, item)
	}
	if _, err := dec.Token(); err != nil {
		return jinja.Value{}, err
	}
	if open == '[' {
		return jinja.NewList(items), nil
	}
	dict := jinja.NewDict()
	for i := 0; i < len(items); i += 2 {
		dict.AsDict().Set(items[i].AsString(), items[i+1])
	}
	return dict, nil
}

// object returns a dictionary of keys, each followed by its string or [jinja.Value].
func object(pairs ...any) jinja.Value {
	dict := jinja.NewDict()
	for i := 0; i < len(pairs); i += 2 {
		value, ok := pairs[i+1].(jinja.Value)
		if !ok {
			value = jinja.FromGoValue(pairs[i+1])
		}
		dict.AsDict().Set(pairs[i].(string), value)
	}
	return dict
}

func unchanged(s string) string { return s }
