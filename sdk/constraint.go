package sdk

import "encoding/json"

// Constraint limits a reply to a language. Once it is in force, the reply ends with [FinishEOS] only where
// the text is complete in that language.
type Constraint struct {
	Kind ConstraintKind
	// Source is a JSON Schema, a regular expression that the whole text must match, or a GBNF grammar.
	Source string
	// Strict refuses a schema with a keyword that the engine cannot enforce. Otherwise that keyword is skipped.
	Strict bool
	// Rules are further rules of a GBNF grammar.
	Rules []SchemaRule
	// Controls are the spellings of the control tokens that the text may hold. The engine must not sample any other.
	Controls []string
	// Triggers, if there are any, leave the reply unconstrained until it contains one of them. The language begins with
	// that trigger. Without Strict, an engine may then drop a constraint that it cannot follow, rather than fail the
	// request.
	Triggers []string
	// Repeats lifts the constraint again, until the next trigger, once the text is complete in the language and the
	// next byte does not continue it. That byte may begin a trigger.
	Repeats bool
}

// ParamConstraint is the Param of an [Error] in a [Constraint]. Tacho replaces it with the client's own key.
const ParamConstraint = "constraint"

// ConstraintKind is the notation of a [Constraint].
type ConstraintKind int

// The kinds of constraint.
const (
	Unconstrained ConstraintKind = iota
	JSONSchema
	Regex
	GBNF
)

// Place says whether a byte of a reply is in the language of its [Constraint].
type Place uint8

// The places of a byte.
const (
	Outside Place = iota
	Inside
	// Undecided is for the last bytes of a text, if what follows will tell: they may begin a trigger, for one.
	Undecided
)

// SchemaRule is a rule of a grammar that matches the JSON values which meet a schema.
type SchemaRule struct {
	Name   string
	Schema json.RawMessage
	Strict bool
	// Until, if set, makes the value a string that is written bare, with no quotes or escapes.
	// The rule then matches that string and Until, which the string never holds.
	Until string
	// Arguments says that the value belongs to a tool call, whose JSON Tacho repairs. The engine should then allow keys
	// in any order, any white space, and these unambiguous mistakes: control characters and unknown escapes in a
	// string, single quotes, True, False and None, and a comma before a closing bracket.
	//
	// Without Strict, a string may also hold an unescaped quote, if what follows it could not follow the string's end.
	// A schema that cannot be compiled then allows any value, or any object if that is its type.
	Arguments bool
	// Quote, if set, stands on both sides of each string in place of JSON's. A string then has no escapes and never
	// holds Quote, and a key may go without it.
	Quote string
}

// Reasoning tells an engine how the model marks its thinking, which no [Constraint] applies to. A reply thinks at most
// once, at its start. Up to two line breaks after Close are not part of the constraint's language.
type Reasoning struct {
	// Open and Close are the markers, which may hold control tokens' spellings. They are empty for a model that
	// does not think, and in a request with a [Chat].
	Open, Close string
	// Begun says that the prompt ends inside the thinking.
	Begun bool
	// Budget is the number of tokens of thinking after which the engine writes Close itself.
	Budget Opt[int]
	// BeforeClose and AfterClose are the white space that the model expects around Close. When the Budget is spent, the
	// engine writes them with Close, except for what the reply already ends with.
	BeforeClose, AfterClose string
}
