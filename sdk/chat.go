package sdk

import "encoding/json"

// Chat is a conversation as the client sent it, for an engine that has the Chat ability.
// Tacho renders it into a [Prompt] for any other.
type Chat struct {
	Messages   []Message
	Tools      []Tool
	ToolChoice ToolChoice
	// Continue says that the last message is the start of the assistant's reply.
	Continue bool
	// NoGenerationPrompt leaves out the opening of the assistant's turn, unless Continue is set. It reaches only an engine
	// that takes add_generation_prompt as one of its keys.
	NoGenerationPrompt bool
	// Effort is how hard to think, such as "low" or "high". "none" turns thinking off, and empty leaves the default.
	Effort string
	// Kwargs is chat_template_kwargs: a JSON object of variables for the template, or empty.
	Kwargs json.RawMessage
}

// Message is one turn.
type Message struct {
	// Role is "system", "developer", "user", "assistant" or "tool".
	Role string
	// Name is the speaker's or, in a tool's result, the tool's. It may be empty.
	Name string
	// Content holds text and images. Two parts of text are never adjacent.
	Content []Part
	// Reasoning and Calls are the assistant's.
	Reasoning string
	Calls     []Call
	// CallID names the call that a tool's result answers.
	CallID string
}

// Tool is a function that the model may call.
type Tool struct {
	Name, Description string
	// Parameters is a JSON Schema of an object, as the client wrote it. It may be empty.
	Parameters json.RawMessage
	// Strict says that a call's arguments must meet the schema.
	Strict bool
}

// ToolChoice says which calls a reply may hold. The zero value leaves it all to the model.
type ToolChoice struct {
	Mode ToolMode
	// Name, with ToolsRequired, is the only tool that may be called.
	Name string
	// Single allows at most one call.
	Single bool
}

// ToolMode says whether a reply calls a tool.
type ToolMode int

// The tool modes.
const (
	ToolsAuto ToolMode = iota
	ToolsNone
	ToolsRequired
)

// Call is the model's use of a tool.
type Call struct {
	ID, Name string
	// Arguments should be a JSON object, but it is whatever the model wrote.
	Arguments string
}

// CallDelta is more of a [Call]. Calls come one after another, never interleaved.
type CallDelta struct {
	// Name begins a new call, and is whole. ID goes with it, if the engine has one.
	ID, Name string
	// Arguments continues those of the latest call.
	Arguments string
}
