package config

import (
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"

	"github.com/dustin/go-humanize"
	"github.com/xhit/go-str2duration/v2"

	"github.com/tacho/tacho/sdk"
)

// convert checks a value that is typed as encoding/json would type it, and makes a path absolute. An error's text is
// written to follow the key's name. It never quotes the value, which may be a secret.
func (l *loader) convert(n *node, value any, at origin) (any, error) {
	switch n.shape {
	case size:
		return toBytes(value)
	case duration:
		return toDuration(value)
	}
	// The file has syntax for lists and maps. Elsewhere they must be spelled as text.
	if text, ok := value.(string); ok && at.line == 0 && n.shape != scalar {
		value = collectionFromText(text)
	}
	switch n.shape {
	case stringList:
		list, err := toList(value)
		for i := 0; i < len(list) && n.Type == sdk.TypePath && err == nil; i++ {
			list[i], err = l.absolute(list[i], at.dir)
		}
		return list, err
	case stringMap:
		return toMap(value)
	case jsonObject:
		return toObject(value)
	case biasMap:
		return toBiases(value)
	case adapterList:
		return toAdapters(value)
	}
	if value == "" && n.tag.Get("empty") != "true" {
		return nil, errors.New("must not be empty")
	}
	value, err := l.convertField(n.Field, value, at.dir)
	if number, ok := value.(float64); ok {
		if limit, ok := n.above.Get(); ok && number <= limit {
			return nil, fmt.Errorf("must be more than %v", limit)
		}
		// A larger number would wrap around on its way to an engine.
		if n.Type == sdk.TypeInt && number > math.MaxInt32 {
			return nil, fmt.Errorf("must be at most %d", math.MaxInt32)
		}
	}
	return value, err
}

// convertField is the part of convert that applies to an engine's options too.
func (l *loader) convertField(f sdk.Field, value any, dir string) (any, error) {
	if f.List {
		return l.convertList(f, value, dir)
	}
	if text, ok := value.(string); ok {
		value = fromText(f.Type, text)
	}
	if err := f.Check(value); err != nil {
		return nil, err
	}
	if path, ok := value.(string); ok && f.Type == sdk.TypePath && !slices.Contains(f.Choices, path) {
		return l.absolute(path, dir)
	}
	return value, nil
}

// convertList is convertField for a list. It also takes the text that a variable or a flag gives.
func (l *loader) convertList(f sdk.Field, value any, dir string) (any, error) {
	if text, ok := value.(string); ok {
		value = collectionFromText(text)
	}
	err := f.Check(value)
	items, _ := value.([]any)
	f.List = false
	for i := 0; i < len(items) && err == nil; i++ {
		items[i], err = l.convertField(f, items[i], dir)
	}
	return items, err
}

// fromText parses what a variable, a flag or env() gave. Text of the wrong type is left for Check to refuse.
func fromText(t sdk.FieldType, text string) any {
	switch t {
	case sdk.TypeInt, sdk.TypeFloat:
		if number, err := strconv.ParseFloat(strings.TrimSpace(text), 64); err == nil {
			return number
		}
	case sdk.TypeBool:
		if truth, err := strconv.ParseBool(strings.TrimSpace(text)); err == nil {
			return truth
		}
	}
	return text
}

// collectionFromText parses JSON, or items with commas between them. It returns nil for broken JSON.
func collectionFromText(text string) any {
	if strings.IndexAny(text, "[{") == 0 {
		var value any
		_ = json.Unmarshal([]byte(text), &value)
		return value
	}
	var items []any
	for item := range strings.SplitSeq(text, ",") {
		items = append(items, strings.TrimSpace(item))
	}
	return items
}

// toBytes parses a size. It refuses a bare number other than 0, which is more likely meant as gigabytes than as bytes.
func toBytes(value any) (int64, error) {
	text := strings.TrimSpace(fmt.Sprint(value))
	n, err := humanize.ParseBytes(text)
	// The library would read "1,5GB" as 15.
	if err != nil || n > math.MaxInt64 || strings.Contains(text, ",") || n > 0 && !unicode.IsLetter(rune(text[len(text)-1])) {
		return 0, errors.New("must be a size with a unit, such as MB, GB or GiB")
	}
	return int64(n), nil
}

func toDuration(value any) (time.Duration, error) {
	d, err := str2duration.ParseDuration(strings.ReplaceAll(fmt.Sprint(value), " ", ""))
	if err != nil || d < 0 {
		return 0, errors.New("must be a time with a unit, such as 30s, 10m, 12h or 30d")
	}
	return d, nil
}

func toList(value any) ([]string, error) {
	items, ok := value.([]any)
	list := []string{}
	for _, item := range items {
		text, _ := item.(string)
		list = append(list, text)
	}
	if !ok || slices.Contains(list, "") {
		return nil, errors.New("must be a list of non-empty strings")
	}
	return list, nil
}

func toMap(value any) (map[string]string, error) {
	items, ok := value.(map[string]any)
	m := map[string]string{}
	for name, item := range items {
		if m[name], ok = item.(string); !ok {
			break
		}
	}
	if !ok {
		return nil, errors.New("must be a map of strings")
	}
	return m, nil
}
