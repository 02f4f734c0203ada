package parse

import (
	"slices"
	"strconv"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/tacho/tacho/sdk"
)

// Write returns calls as a model writes them, for a template that cannot print them. Their arguments must be JSON
// objects. Every string that comes from a call is passed through text.
func (f *ToolFormat) Write(calls []sdk.Call, text func(string) string) string {
	written := make([]string, len(calls))
	for i, call := range calls {
		head, arguments, end := f.head.fill(text(call.Name), i), text(call.Arguments), f.end.String()
		switch {
		case f.object != nil:
			arguments = f.object.head() + text(escape(call.Name)) + `", ` + quote(f.object.arguments) + ": " + arguments + "}"
		case f.quote != "":
			arguments = requote(gjson.Parse(call.Arguments), f.quote, text)
		case f.tags != nil:
			if arguments = f.tags.write(gjson.Parse(call.Arguments), text); arguments == "" {
				end = strings.TrimPrefix(end, trailingSpace(head))
			}
		}
		written[i] = head + arguments + end
	}
	return f.open.String() + strings.Join(written, f.between.String()) + f.close.String()
}

// fill writes the head of a reply's nth call.
func (m markers) fill(name string, n int) string {
	var out strings.Builder
	for i := 0; i < len(m); i++ {
		switch {
		case m[i] == namePlaceholder:
			out.WriteString(name)
		case m[i] == numberedPlaceholder:
			out.WriteString(functionsPrefix + name + ":" + strconv.Itoa(n))
		case m[i] == idPlaceholder:
			out.WriteString(strconv.Itoa(n))
		case m.optionalID(i):
			i++
		default:
			out.WriteString(m[i])
		}
	}
	return out.String()
}

// head is the text before the name.
func (o *object) head() string { return "{" + quote(o.name) + `: "` }

func requote(value gjson.Result, marker string, text func(string) string) string {
	var parts []string
	if value.Type == gjson.String {
		return marker + text(value.Str) + marker
	} else if value.Type != gjson.JSON {
		return value.Raw
	}
	for key, part := range value.ForEach {
		if parts = append(parts, requote(part, marker, text)); value.IsObject() {
			parts[len(parts)-1] = text(key.Str) + ":" + parts[len(parts)-1]
		}
	}
	return value.Raw[:1] + strings.Join(parts, ",") + value.Raw[len(value.Raw)-1:]
}

// write returns the tags for an object or, in a format whose tags nest, for an array.
func (t *tags) write(arguments gjson.Result, text func(string) string) string {
	var written []string
	for key, value := range arguments.ForEach {
		name, body := text(key.Str), text(value.Raw)
		if arguments.IsArray() {
			name = t.item
		}
		if value.Type == gjson.String && !t.literal {
			body = text(value.Str)
		} else if value.Type == gjson.JSON && t.item != "" {
			body = t.write(value, text)
		}
		middle := strings.Replace(t.middle.String(), typePlaceholder, strings.Join(t.labelsOf(typeOf(value)), ""), 1)
		written = append(written, t.key+name+middle+t.pad+body+t.pad+t.closing(name))
	}
	return strings.Join(written, t.gap)
}

// closing is the tag that ends the value of that key.
func (t *tags) closing(key string) string { return strings.Replace(t.end, keyPlaceholder, key, 1) }

// labelsOf returns the words for any of those types.
func (t *tags) labelsOf(kinds types) (words []string) {
	for kind, word := range t.labels {
		if kind&kinds != 0 {
			words = append(words, word)
		}
	}
	slices.Sort(words)
	return slices.Compact(words)
}
