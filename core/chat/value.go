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
	object := jinja.NewDict()
	for i := 0; i < len(items); i += 2 {
		object.AsDict().Set(items[i].AsString(), items[i+1])
	}
	return object, nil
}

func messageValues(messages []Message, mask func(string) string) []jinja.Value {
	values := make([]jinja.Value, len(messages))
	for i, m := range messages {
		values[i] = jinja.NewDict()
		fields := values[i].AsDict()
		fields.Set("role", jinja.NewString(mask(m.Role)))
		fields.Set("content", jinja.NewString(mask(m.Content)))
		if m.Name != "" {
			fields.Set("name", jinja.NewString(mask(m.Name)))
		}
	}
	return values
}

func unchanged(s string) string { return s }
