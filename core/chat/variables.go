package chat

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/ardanlabs/jinja"

	"github.com/tacho/tacho/core/internal/effort"
	"github.com/tacho/tacho/sdk"
)

// maxKwargs bounds memory: a template's values take far more of it than their JSON does.
const maxKwargs = 1 << 20

// reserved are the variables that a client may not set. Nor may it set one that begins with two underscores.
var reserved = []string{
	"messages", "tools", "add_generation_prompt", "bos_token", "eos_token",
	"raise_exception", "strftime_now", "namespace", "range", "dict", "joiner", "cycler",
}

func (r *rendering) setVariables(c *sdk.Chat) error {
	kwargs, err := r.kwargs(c.Kwargs)
	if err != nil {
		return invalid("chat_template_kwargs", "chat_template_kwargs: "+err.Error())
	}
	r.vars = map[string]jinja.Value{}
	if c.Effort != "" {
		r.setEffort(strings.ToLower(c.Effort), kwargs)
	}
	maps.Copy(r.vars, kwargs)
	r.fixEffort(kwargs)
	if c.Continue || c.NoGenerationPrompt {
		r.openAt = len(c.Messages)
	}

	r.tools, err = toolValues(c.Tools, r.mask)
	if len(r.tools) > 0 && r.caps.printsTools {
		r.vars["tools"] = jinja.NewList(r.tools)
	}
	return err
}

func (r *rendering) setEffort(level string, kwargs map[string]jinja.Value) {
	thinks := jinja.NewBool(level != noEffort)
	for _, name := range effort.Switches {
		// The client's switch wins under either name.
		if chosen, set := kwargs[name]; set {
			thinks = chosen
		}
	}
	for _, name := range effort.Switches {
		r.vars[name] = thinks
	}
	variable := r.efforts.variable
	_, overruled := kwargs[variable]
	r.noThinking = level == noEffort && !thinks.IsTruthy() && !overruled
	if variable == "" {
		return
	}
	word, usual := r.efforts.nearest[r.formats.Reasoning.Effort(level)]
	// Any other word may be the template's own.
	if !usual {
		if _, err := r.tryEffort(variable, r.mask(level)); err == nil {
			word = r.mask(level)
		}
	}
	if word != "" {
		r.vars[variable] = jinja.NewString(word)
	}
}

// fixEffort replaces a level that the client set in chat_template_kwargs with the nearest one, if the template refuses
// it.
func (r *rendering) fixEffort(kwargs map[string]jinja.Value) {
	variable := r.efforts.variable
	if chosen, set := kwargs[variable]; set && chosen.IsString() && r.efforts.nearest[chosen.AsString()] != "" {
		if _, err := r.tryEffort(variable, chosen.AsString()); err != nil {
			r.vars[variable] = jinja.NewString(r.efforts.nearest[chosen.AsString()])
		}
	}
}

func (r *rendering) kwargs(raw json.RawMessage) (map[string]jinja.Value, error) {
	if len(raw) == 0 {
		return nil, nil
	}
	if len(raw) > maxKwargs {
		return nil, fmt.Errorf("larger than %d MiB", maxKwargs>>20)
	}
	r.bytes += len(raw)
	kwargs, err := fromJSON(raw, r.mask)
	if err != nil || kwargs.IsNone() {
		return nil, err
	}
	if !kwargs.IsDict() {
		return nil, errors.New("must be an object")
	}
	for _, name := range kwargs.AsDict().Keys {
		if slices.Contains(reserved, name) || strings.HasPrefix(name, "__") {
			return nil, fmt.Errorf("%q cannot be set", unmask(name))
		}
	}
	return kwargs.AsDict().Data, nil
}

// toolValues returns tools in OpenAI's shape. Templates fail without a description or parameters, so each has both.
func toolValues(tools []sdk.Tool, mask func(string) string) ([]jinja.Value, error) {
	values := make([]jinja.Value, len(tools))
	for i, tool := range tools {
		if len(tool.Parameters) == 0 {
			tool.Parameters = json.RawMessage(`{"type": "object", "properties": {}}`)
		}
		parameters, err := fromJSON(tool.Parameters, mask)
		if err != nil {
			return nil, invalid("tools", fmt.Sprintf("the parameters of tool %q are %v", tool.Name, err))
		}
		function := object("name", mask(tool.Name), "description", mask(tool.Description), "parameters", parameters)
		values[i] = object("type", "function", "function", function)
	}
	return values, nil
}
