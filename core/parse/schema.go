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

// unquoted reports whether a string of these types can be written without quotes and never be read as a value that
// breaks the schema.
func (t types) unquoted() bool { return t&^nullType == stringType }

// beginnings returns the text with which a value of these types can begin, strings excepted.
func (t types) beginnings() (all []string) {
	for i, words := range []string{"", "- 0 1 2 3 4 5 6 7 8 9", "true false True False", "null None", "[", "{"} {
		if t&(1<<i) != 0 {
			all = append(all, strings.Fields(words)...)
		}
	}
	return all
}

// maxReferences bounds the work on a schema. Any further reference is taken to allow every type.
const maxReferences = 256

// schema is a tool's parameter schema, read as far as tagged formats need.
type schema struct {
	root gjson.Result
	// object is the root, or what the root refers to.
	object gjson.Result
	// pointer is the JSON pointer to object.
	pointer    string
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
		// A reference that cannot be followed stays at the top, where it gets a strict tool refused.
		if ref := s.root.Get("$ref").Str; s.follow(ref).IsObject() {
			s.object, s.pointer = s.follow(ref), ref[1:]
		}
	}
	// A model may write an undeclared parameter even if the schema forbids it.
	s.others = cmp.Or(s.allowedTypes(s.object.Get("additionalProperties")), anyType)
	s.properties = s.object.Get("properties").Map()
	for key, part := range s.object.Get("properties").ForEach {
		s.keys, s.allowed[key.Str] = append(s.keys, key.Str), s.allowedTypes(part)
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
		allowed |= s.allowedTypes(part)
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

// isSet reports whether a keyword is present and not null.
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

func (s schema) referenceTypes(ref string) types {
	if _, seen := s.referred[ref]; !seen {
		// A reference that is met again inside itself gets this value.
		if s.referred[ref] = anyType; len(s.referred) <= maxReferences {
			s.referred[ref] = s.allowedTypes(s.follow(ref))
		}
	}
	return s.referred[ref]
}

// allowedTypes returns the JSON types that a schema node allows.
func (s schema) allowedTypes(node gjson.Result) types {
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
			allowed &= union(value, s.allowedTypes)
		case "oneOf":
			// The grammar allows null without checking the schema again, so the result must be exact about null.
			var some, several types
			for _, branch := range value.Array() {
				admitted := s.allowedTypes(branch)
				some, several = some|admitted, several|some&admitted
			}
			allowed &= some &^ (several & nullType)
		case "not":
			// zod writes its type never as {"not": {}}.
			if allowed &^= s.allowedTypes(value) & nullType; value.IsObject() && len(value.Map()) == 0 {
				allowed = 0
			}
		case "allOf":
			for _, part := range value.Array() {
				allowed &= s.allowedTypes(part)
			}
		case "$ref":
			allowed &= s.referenceTypes(value.Str)
		}
	}
	return allowed
}

// standalone returns a parameter's schema in a form that needs no other. If it has references, it is a pointer into a
// copy of the whole schema, whose $id makes them resolve there. also is a further keyword with its value, or "".
func (s schema) standalone(key, also string) string {
	part, pointer := s.part(key), "/additionalProperties"
	if _, declared := s.properties[key]; declared {
		pointer = "/properties/" + url.PathEscape(pointerEscaper.Replace(key))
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
	return `{"$ref": ` + quote("#/parameters"+s.pointer+pointer) + `, "parameters": ` + whole + strings.TrimSuffix(", "+also, ", ") + "}"
}
