package config

import (
	"fmt"
	"reflect"
	"strconv"
	"strings"
	"time"

	"github.com/tacho/tacho/sdk"
)

// delimiter separates the levels of a key. A dot would split model names such as "qwen2.5".
const delimiter = "\x1f"

// keyPath names a key or a block from the top, labels included. The empty path is the top.
type keyPath string

func (p keyPath) child(name string) keyPath {
	if p == "" {
		return keyPath(name)
	}
	return p + delimiter + keyPath(name)
}

func (p keyPath) parent() keyPath { return p[:max(0, strings.LastIndex(string(p), delimiter))] }

func (p keyPath) contains(other keyPath) bool {
	return other == p || strings.HasPrefix(string(other), string(p)+delimiter)
}

func (p keyPath) join(separator string) string {
	return strings.ReplaceAll(string(p), delimiter, separator)
}

// The kinds of labelled block.
const (
	keyBlocks    keyPath = "key"
	modelBlocks  keyPath = "model"
	engineBlocks keyPath = "engine"
)

const modelDefaults keyPath = "model_defaults"

type shape int

const (
	scalar shape = iota
	size
	duration
	stringList
	stringMap
	jsonObject
	biasMap
	adapterList
	block
	labelledBlock
	// optionsBlock takes any keys, which are checked once the model's engine is known.
	optionsBlock
)

// node describes a key or a block. It builds on sdk.Field so that Tacho's keys and an engine's
// options are checked by the same code.
type node struct {
	sdk.Field
	shape    shape
	above    sdk.Opt[float64]
	tag      reflect.StructTag
	children []*node
	// open marks a block that also takes the request keys of the model's engine, which are checked once that is known.
	open bool
}

var root = describe("", reflect.TypeFor[Config](), "")

// describe derives a node from a struct field. It panics on a field that it cannot express.
func describe(name string, t reflect.Type, tag reflect.StructTag) *node {
	n := &node{
		Field: sdk.Field{Name: name, Min: bound(tag, "min"), Max: bound(tag, "max")},
		above: bound(tag, "above"),
		tag:   tag,
	}
	if choices, ok := tag.Lookup("choices"); ok {
		n.Choices = strings.Split(choices, ",")
	}
	if tag.Get("path") == "true" {
		n.Type = sdk.TypePath
	}
	if t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	switch t {
	case reflect.TypeFor[string]():
	case reflect.TypeFor[int]():
		n.Type = sdk.TypeInt
	case reflect.TypeFor[float64]():
		n.Type = sdk.TypeFloat
	case reflect.TypeFor[bool]():
		n.Type = sdk.TypeBool
	case reflect.TypeFor[Bytes]():
		n.shape = size
	case reflect.TypeFor[time.Duration]():
		n.shape = duration
	case reflect.TypeFor[[]string]():
		n.shape = stringList
	case reflect.TypeFor[map[string]string]():
		n.shape = stringMap
	case reflect.TypeFor[map[string]any]():
		n.shape = jsonObject
	case reflect.TypeFor[map[string]float64]():
		n.shape = biasMap
	case reflect.TypeFor[[]Adapter]():
		n.shape = adapterList
	case reflect.TypeFor[sdk.Values]():
		n.shape = optionsBlock
	default:
		n.shape = block
		if t.Kind() == reflect.Map {
			n.shape, t = labelledBlock, t.Elem()
		}
		if t.Kind() != reflect.Struct {
			panic(fmt.Sprintf("config: describe and convert need a case for %s, the type of %s", t, name))
		}
		n.addFields(t)
	}
	return n
}

func (n *node) addFields(t reflect.Type) {
	for field := range t.Fields() {
		switch name := field.Tag.Get("koanf"); {
		case name == "-" || !field.IsExported() || field.Tag.Get("own") == "true" && n.tag.Get("shared") == "true":
		case name == ",squash":
			n.addFields(field.Type)
		case name == ",remain":
			n.open = true
		default:
			n.children = append(n.children, describe(name, field.Type, field.Tag))
		}
	}
}

// takesAnyKey reports whether a block takes keys that only an engine can check.
func (n *node) takesAnyKey() bool { return n.open || n.shape == optionsBlock }

func bound(tag reflect.StructTag, name string) sdk.Opt[float64] {
	text, ok := tag.Lookup(name)
	if !ok {
		return sdk.Opt[float64]{}
	}
	value, err := strconv.ParseFloat(text, 64)
	if err != nil {
		panic(fmt.Sprintf("config: tag %s: %v", tag, err))
	}
	return sdk.Some(value)
}

func (n *node) isBlock() bool { return n.shape >= block }

// child returns the key or block of that name, or nil.
func (n *node) child(name string) *node {
	for _, child := range n.children {
		if child.Name == name {
			return child
		}
	}
	return nil
}

// hint returns a sentence on what a key takes, or "".
func (n *node) hint() string {
	low, hasLow := n.Min.Get()
	high, hasHigh := n.Max.Get()
	switch example := n.tag.Get("example"); {
	case hasLow && hasHigh:
		return fmt.Sprintf("The range is %v to %v.", low, high)
	case example != "":
		return fmt.Sprintf("For example: %s = %s", n.Name, example)
	}
	return ""
}

// outline shows how a block is written.
func (n *node) outline() string {
	if n.shape == labelledBlock {
		return n.Name + ` "NAME" { … }`
	}
	return n.Name + " { … }"
}
