package parse

import (
	"strconv"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/tacho/tacho/sdk"
)

// Write returns calls as a model writes them, for a template that cannot. The arguments are JSON objects.
// Whatever comes from a call goes through text.
func (f *ToolFormat) Write(calls []sdk.Call, text func(string) string) string {
	written := make([]string, len(calls))
	for i, call := range calls {
		name, arguments := text(call.Name), text(call.Arguments)
		if f.objectKey != "" {
			written[i] = `{"name": "` + text(escape(call.Name)) + `", "` + f.objectKey + `": ` + arguments + "}"
			continue
		}
		if f.numbered {
			name = functions + name + ":" + strconv.Itoa(i)
		}
		if f.tags != nil {
			arguments = f.tags.write(call.Arguments, text)
		}
		written[i] = f.begin.String() + name + f.middle.String() + arguments + f.end.String()
	}
	if f.unmarked {
		return strings.Join(written, f.separator())
	}
	return f.open.String() + strings.Join(written, f.separator()) + f.close.String()
}

// separator is all that stands between two calls.
func (f *ToolFormat) separator() string {
	if f.wrapsEach {
		return f.close.String() + f.between.String() + f.open.String()
	}
	return f.between.String()
}

func (t *tags) write(arguments string, text func(string) string) string {
	var out strings.Builder
	for key, value := range gjson.Parse(arguments).ForEach {
		flag, body := t.isJSON, value.Raw
		if value.Type == gjson.String {
			flag, body = t.isString, value.Str
		}
		out.WriteString(t.key + text(key.Str) + t.afterKey.String() + flag + t.pad + text(body) + t.pad + t.end + t.gap)
	}
	return out.String()
}
