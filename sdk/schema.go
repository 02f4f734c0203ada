package sdk

import (
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
)

// Schema lists the keys that an engine accepts. Tacho checks values against it before the engine sees them.
type Schema []Field

// Field describes one key.
type Field struct {
	Name string
	Type FieldType
	// List makes the value a list of that type: one of the string types, or TypeInt.
	List bool
	// Doc is one sentence for operators, with the default if there is one.
	Doc string
	// Min and Max bound a number, inclusively.
	Min, Max Opt[float64]
	// Choices limits a TypeString to these values. A TypePath or TypeSource takes them as keywords.
	Choices []string
}

// FieldType is the type of a key's value.
type FieldType int

// The field types.
const (
	TypeString FieldType = iota
	TypeInt
	TypeFloat
	TypeBool
	// TypePath is a string that Tacho makes absolute, starting at the config file.
	TypePath
	// TypeSource is an option written like a model's source. Inspect sees it as written.
	// Tacho then downloads it, and Open gets its local path.
	TypeSource
)

// Lookup returns the field with that name.
func (s Schema) Lookup(name string) (Field, bool) {
	i := slices.IndexFunc(s, func(f Field) bool { return f.Name == name })
	if i < 0 {
		return Field{}, false
	}
	return s[i], true
}

// Check says what is wrong with a value typed as encoding/json would decode it.
// The message follows the key's name: "must be a string".
func (f Field) Check(value any) error {
	if f.List {
		return f.checkList(value)
	}
	switch f.Type {
	case TypeString, TypePath, TypeSource:
		s, ok := value.(string)
		if !ok {
			return errors.New("must be a string")
		}
		if f.Type == TypeString && len(f.Choices) > 0 && !slices.Contains(f.Choices, s) {
			return fmt.Errorf("must be one of %s", strings.Join(f.Choices, ", "))
		}
	case TypeBool:
		if _, ok := value.(bool); !ok {
			return errors.New("must be true or false")
		}
	case TypeInt, TypeFloat:
		return f.checkNumber(value)
	}
	return nil
}

func (f Field) checkList(value any) error {
	items, ok := value.([]any)
	if !ok {
		if f.Type == TypeInt {
			return errors.New("must be a list of integers")
		}
		return errors.New("must be a list of strings")
	}
	f.List = false
	for i, item := range items {
		if err := f.Check(item); err != nil {
			return fmt.Errorf("item %d %w", i+1, err)
		}
	}
	return nil
}

func (f Field) checkNumber(value any) error {
	n, ok := value.(float64)
	switch {
	case f.Type == TypeInt && (!ok || n != math.Trunc(n)):
		return errors.New("must be an integer")
	case !ok || math.IsInf(n, 0) || math.IsNaN(n):
		return errors.New("must be a number")
	case n < f.Min.Or(n):
		return errors.New("must be at least " + strconv.FormatFloat(f.Min.value, 'f', -1, 64))
	case n > f.Max.Or(n):
		return errors.New("must be at most " + strconv.FormatFloat(f.Max.value, 'f', -1, 64))
	}
	return nil
}

// Values holds options that passed a [Schema], typed as encoding/json would decode them.
type Values map[string]any

// Decode stores the values in the struct that dst points to, by its json tags.
// Fields without a value keep what they hold.
func (v Values) Decode(dst any) error { return decodeInto(dst, v) }

func decodeInto(dst, keys any) error {
	data, err := json.Marshal(keys)
	if err != nil {
		return err
	}
	return json.Unmarshal(data, dst)
}
