package parse

import (
	"encoding/json"
	"regexp"
	"strings"

	"github.com/tidwall/gjson"
)

// types is a set of JSON's types.
type types uint8

const (
	stringType types = 1 << iota
	numberType
	booleanType
	nullType
	arrayType
	objectType
	anyType types = 1<<iota - 1
)

var typeNames = map[string]types{
	"string": stringType, "number": numberType, "integer": numberType, "boolean": booleanType,
	"null": nullType, "array": arrayType, "object": objectType,
}

func typeOf(value gjson.Result) types {
	switch {
	case value.IsArray():
		return arrayType
	case value.IsObject():
		return objectType
	case value.IsBool():
		return booleanType
	case value.Type == gjson.String:
		return stringType
	case value.Type == gjson.Number:
		return numberType
	}
	return nullType
}

// bare reports that a string can go without quotes, and never be taken for a value that breaks the schema.
func (t types) bare() bool { return t&^nullType == stringType }

// beginnings are those of the values that are not strings.
func (t types) beginnings() (all []string) {
	for i, words := range []string{"", "- 0 1 2 3 4 5 6 7 8 9", "true false True False", "null None", "[", "{"} {
		if t&(1<<i) != 0 {
			all = append(all, strings.Fields(words)...)
		}
	}
	return all
}

// maxReferences bounds the work on a schema. What any further one points to may be of any type.
const maxReferences = 256

// schema is a tool's parameters, read as far as formats with tags need.
type schema struct {
	root gjson.Result
	// object is the root, or what the root refers to.
	object     gjson.Result
	properties map[string]gjson.Result
	// allowed holds the types of each property, and referred those of each reference.
	allowed, referred map[string]types
}

func newSchema(parameters json.RawMessage) schema {
	s := schema{root: gjson.ParseBytes(parameters), allowed: map[string]types{}, referred: map[string]types{}}
	if s.object = s.root; !s.root.Get("properties").Exists() && s.root.Get("$ref").Exists() {
		s.object = s.follow(s.root.Get("$ref").Str)
	}
	s.properties = s.object.Get("properties").Map()
	for key, part := range s.object.Get("properties").ForEach {
		s.allowed[key.Str] = s.narrow(part)
	}
	return s
}

// typesOf returns the types that a parameter may have.
func (s schema) typesOf(key string) types {
	if allowed, declared := s.allowed[key]; declared {
		return allowed
	}
	return anyType
}

// isOpen reports that the schema takes arguments without naming any.
func (s schema) isOpen() bool {
	return s.root.Exists() && !s.object.Get("properties").Exists() && !s.object.Get("required").Exists() &&
		s.object.Get("additionalProperties").Type != gjson.False
}

var pointerEscapes = strings.NewReplacer("~1", "/", "~0", "~")

func (s schema) follow(ref string) gjson.Result {
	steps := strings.Split(ref, "/")
	if steps[0] != "#" {
		return gjson.Result{}
	}
	node := s.root
	for _, step := range steps[1:] {
		node = node.Get(gjson.Escape(pointerEscapes.Replace(step)))
	}
	return node
}

func (s schema) narrowReference(ref string) types {
	if _, seen := s.referred[ref]; !seen {
		// This stands for a reference that is met inside itself.
		if s.referred[ref] = anyType; len(s.referred) <= maxReferences {
			s.referred[ref] = s.narrow(s.follow(ref))
		}
	}
	return s.referred[ref]
}

func (s schema) narrow(node gjson.Result) types {
	allowed := anyType
	if !node.IsObject() {
		return allowed
	}
	union := func(list gjson.Result, of func(gjson.Result) types) (all types) {
		for _, item := range list.Array() {
			all |= of(item)
		}
		return all
	}
	for key, value := range node.ForEach {
		switch key.Str {
		case "type":
			allowed &= union(value, func(name gjson.Result) types { return typeNames[name.Str] })
		case "const":
			allowed &= typeOf(value)
		case "enum":
			allowed &= union(value, typeOf)
		case "anyOf", "oneOf":
			allowed &= union(value, s.narrow)
		case "allOf":
			for _, part := range value.Array() {
				allowed &= s.narrow(part)
			}
		case "$ref":
			allowed &= s.narrowReference(value.Str)
		}
	}
	return allowed
}

var localRef = regexp.MustCompile(`([{,]\s*"\$ref"\s*:\s*"#)`)

// alone returns a part as a schema of its own. If it has references, the whole schema goes with it for them to point into.
func (s schema) alone(part gjson.Result) string {
	if !part.Exists() {
		return "{}"
	}
	if !localRef.MatchString(part.Raw) {
		return part.Raw
	}
	move := func(raw string) string { return localRef.ReplaceAllString(raw, "${1}/$$defs/parameters") }
	return `{"$ref": "#/$defs/part", "$defs": {"part": ` + move(part.Raw) + `, "parameters": ` + move(s.root.Raw) + "}}"
}
