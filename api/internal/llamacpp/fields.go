package llamacpp

import (
	"encoding/json"
	"strings"

	"github.com/gin-gonic/gin"
	"github.com/tidwall/gjson"

	"github.com/tacho/tacho/api/internal/wire"
)

const maxFields = 64

func readFields(v wire.Value) (paths []string) {
	v.Each(maxFields, func(item wire.Value) { paths = append(paths, item.Text()) })
	return paths
}

// pick returns the values at those paths, such as timings/prompt_n, each under its whole path. With no paths it returns the body.
func pick(body gin.H, paths []string) gin.H {
	if len(paths) == 0 {
		return body
	}
	picked := gin.H{}
	for _, path := range paths {
		keys := strings.Split(path, "/")
		top, found := body[keys[0]]
		if !found {
			continue
		}
		text, _ := json.Marshal(top) // A body holds only what can be encoded.
		value := gjson.ParseBytes(text)
		for i := 1; i < len(keys) && value.Exists(); i++ {
			value = value.Map()[keys[i]]
		}
		if value.Exists() {
			picked[path] = json.RawMessage(value.Raw)
		}
	}
	return picked
}
