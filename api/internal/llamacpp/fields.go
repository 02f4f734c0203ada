package llamacpp

import (
	"encoding/json"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/tacho/tacho/api/internal/wire"
)

const maxFields = 64

func readFields(v wire.Value) (paths []string) {
	v.Each(maxFields, func(item wire.Value) { paths = append(paths, item.Text()) })
	return paths
}

// pick returns the values at those paths, such as timings/prompt_n, each under its whole path.
func pick(c completion, paths []string) map[string]json.RawMessage {
	text, _ := json.Marshal(c) // A completion holds only what can be encoded.
	top, picked := gjson.ParseBytes(text).Map(), map[string]json.RawMessage{}
	for _, path := range paths {
		keys := strings.Split(path, "/")
		value := top[keys[0]]
		for i := 1; i < len(keys) && value.Exists(); i++ {
			value = value.Map()[keys[i]]
		}
		if value.Exists() {
			picked[path] = json.RawMessage(value.Raw)
		}
	}
	return picked
}
