package parse

import (
	"cmp"
	"encoding/json"
	"net/url"
	"slices"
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
	object gjson.Result
	// place is the pointer to it.
	place      string
	properties map[string]gjson.Result
	// keys are the properties, and then any other that is required.
	keys     []string
	required map[string]bool
	// allowed holds the types of each property, and referred those of each reference.
	allowed, referred map[string]types
	// others are the types of any other parameter.
	others types
}

func newSchema(parameters json.RawMessage) schema {
	s := schema{root: gjson.ParseBytes(parameters), required: map[string]bool{}, allowed: map[string]types{}, referred: map[string]types{}}
	if s.object = s.root; !isSet(s.root, "properties") && isSet(s.root, "$ref") {
		// One that cannot be followed stays at the top, where a strict tool is refused for it.
		if ref := s.root.Get("$ref").Str; s.follow(ref).IsObject() {
			s.object, s.place = s.follow(ref), ref[1:]
		}
	}
	// A model may still write a parameter that the schema has no room for.
	s.others = cmp.Or(s.narrow(s.object.Get("additionalProperties")), anyType)
	s.properties = s.object.Get("properties").Map()
	for key, part := range s.object.Get("properties").ForEach {
		s.keys, s.allowed[key.Str] = append(s.keys, key.Str), s.narrow(part)
	}
	for _, key := range s.object.Get("required").Array() {
		if !s.names(key.Str) {
			s.keys = append(s.keys, key.Str)
		}
		s.required[key.Str] = true
	}
	return s
}

// typesOf returns the types that a parameter may have.
func (s schema) typesOf(key string) types {
	if allowed, declared := s.allowed[key]; declared {
		return allowed
	}
	// It may be declared in one of the schemas that the whole is made of.
	var allowed types
	for _, part := range s.children(s.object, "properties."+gjson.Escape(key)) {
		allowed |= s.narrow(part)
	}
	return cmp.Or(allowed, s.others)
}

// part returns a parameter's schema, which may not exist.
func (s schema) part(key string) gjson.Result {
	if part, declared := s.properties[key]; declared {
		return part
	}
	return s.object.Get("additionalProperties")
}

// member returns the schema of an object's member, which may not exist.
func (s schema) member(node gjson.Result, key string) gjson.Result {
	return first(append(s.children(node, "properties."+gjson.Escape(key)), s.children(node, "additionalProperties")...))
}

func first(nodes []gjson.Result) gjson.Result { return append(nodes, gjson.Result{})[0] }

// children returns what lies at a path in a node, and in the schemas that it is made of.
func (s schema) children(node gjson.Result, path string) (all []gjson.Result) {
	for queue, visits := []gjson.Result{node}, 0; len(queue) > 0 && visits < maxReferences; queue, visits = queue[1:], visits+1 {
		if found := queue[0].Get(path); found.Exists() {
			all = append(all, found)
		} else if ref := queue[0].Get("$ref"); ref.Exists() {
			queue = append(queue, s.follow(ref.Str))
		}
		for _, keyword := range []string{"anyOf", "oneOf", "allOf"} {
			queue = append(queue, queue[0].Get(keyword).Array()...)
		}
	}
	return all
}

// isSimple reports that a parameter's schema says no more of a string than its type and its [schema.choices].
func (s schema) isSimple(key string) bool { return saysOnlyTypes(s.part(key), s.choices(key) != nil) }

func saysOnlyTypes(node gjson.Result, orEnum bool) bool {
	for keyword, value := range node.ForEach {
		switch keyword.Str {
		case "type", "description", "title", "default", "examples":
		case "anyOf":
			// This is how pydantic writes an optional string.
			if slices.ContainsFunc(value.Array(), func(branch gjson.Result) bool { return branch.Get("anyOf").Exists() || !saysOnlyTypes(branch, false) }) {
				return false
			}
		default:
			if keyword.Str != "enum" || !orEnum {
				return false
			}
		}
	}
	return true
}

// choices returns a parameter's enum, if that is of strings that no tag could be confused with.
func (s schema) choices(key string) (all []string) {
	for _, value := range s.part(key).Get("enum").Array() {
		if value.Type != gjson.String || strings.ContainsAny(value.Str, "<\n") {
			return nil
		}
		all = append(all, value.Str)
	}
	return all
}

// names reports that a parameter is declared or required.
func (s schema) names(key string) bool {
	_, declared := s.properties[key]
	return declared || s.required[key]
}

// isSet takes null for absent.
func isSet(node gjson.Result, keyword string) bool { return node.Get(keyword).Type != gjson.Null }

// isOpen reports that the schema takes arguments without naming any.
func (s schema) isOpen() bool {
	return s.root.Exists() && len(s.keys) == 0 && s.object.Get("additionalProperties").Type != gjson.False
}

var pointerEscaper, pointerUnescaper = strings.NewReplacer("~", "~0", "/", "~1"), strings.NewReplacer("~0", "~", "~1", "/")

func (s schema) follow(ref string) gjson.Result {
	steps := strings.Split(ref, "/")
	if steps[0] != "#" {
		return gjson.Result{}
	}
	node := s.root
	for _, step := range steps[1:] {
		node = node.Get(gjson.Escape(pointerUnescaper.Replace(step)))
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
	if node.Type == gjson.False {
		return 0
	} else if !node.IsObject() {
		return allowed
	}
	union := func(list gjson.Result, of func(gjson.Result) types) (all types) {
		for _, item := range list.Array() {
			all |= of(item)
		}
		return all
	}
	for key, value := range node.ForEach {
		if value.Type == gjson.Null && key.Str != "const" {
			continue
		}
		switch key.Str {
		case "type":
			allowed &= union(value, func(name gjson.Result) types { return cmp.Or(typeNames[strings.ToLower(name.Str)], anyType) })
		case "const":
			allowed &= typeOf(value)
		case "enum":
			allowed &= union(value, typeOf)
		case "anyOf":
			allowed &= union(value, s.narrow)
		case "oneOf":
			// The grammar writes null on this function's word alone, so it must be exact about null.
			var some, several types
			for _, branch := range value.Array() {
				admitted := s.narrow(branch)
				some, several = some|admitted, several|some&admitted
			}
			allowed &= some &^ (several & nullType)
		case "not":
			// zod's way to say never.
			if allowed &^= s.narrow(value) & nullType; value.IsObject() && len(value.Map()) == 0 {
				allowed = 0
			}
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

// alone returns a parameter's schema. If that has references, it is a pointer into a copy of the whole,
// whose $id makes them start from there. also is a further keyword, with its value, or nothing.
func (s schema) alone(key, also string) string {
	part, place := s.part(key), "/additionalProperties"
	if _, declared := s.properties[key]; declared {
		place = "/properties/" + url.PathEscape(pointerEscaper.Replace(key))
	}
	if part.Type == gjson.Null {
		return "{}"
	}
	if refers := strings.Contains(part.Raw, `"$ref"`); !refers && also == "" {
		return part.Raw
	} else if !refers {
		return `{"allOf": [` + part.Raw + "], " + also + "}"
	}
	whole := s.root.Raw
	if !s.root.Get("$id").Exists() {
		whole = `{"$id": "parameters", ` + whole[1:]
	}
	return `{"$ref": ` + quote("#/parameters"+s.place+place) + `, "parameters": ` + whole + strings.TrimSuffix(", "+also, ", ") + "}"
}
