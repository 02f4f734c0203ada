package chat

import (
	"cmp"
	"slices"
	"strings"
)

const (
	roleSystem    = "system"
	roleDeveloper = "developer"
	roleUser      = "user"
	roleAssistant = "assistant"
	roleTool      = "tool"
)

// knownRoles reach a template unmasked, since it may build control tokens from them.
var knownRoles = []string{roleSystem, roleDeveloper, roleUser, roleAssistant, roleTool}

// roleRules describes what a template does with roles. Templates declare none of it, so it is found by rendering
// probes.
type roleRules struct {
	// system and systemBeforeReply say that a leading system message is printed when the last
	// message is the user's, and when it is the assistant's or a tool's.
	system, systemBeforeReply bool
	// lateSystem says that a later one is printed where it stands.
	lateSystem bool
	// developer says that the template prints this role differently from system.
	developer bool
	// repeatedUser says that user turns need not alternate with the assistant's.
	repeatedUser bool
}

func (t *Template) probeRoles() roleRules {
	var r roleRules
	var asSystem string
	asSystem, r.system = t.probe(roleSystem, roleUser)
	_, r.systemBeforeReply = t.probe(roleSystem, roleUser, roleAssistant)
	_, r.lateSystem = t.probe(roleSystem, roleUser, roleAssistant, roleSystem, roleUser)
	_, r.repeatedUser = t.probe(roleUser, roleUser)

	// Many templates print any role that they are given, which does not mean that the model knows it.
	if strings.Contains(t.source, `'developer'`) || strings.Contains(t.source, `"developer"`) {
		asDeveloper, leading := t.probe(roleDeveloper, roleUser)
		_, late := t.probe(roleSystem, roleDeveloper, roleUser, roleAssistant, roleDeveloper, roleUser)
		r.developer = leading && late && asDeveloper != asSystem
	}
	return r
}

// probe renders a message for each role, and reports whether all were printed, in order.
func (t *Template) probe(roles ...string) (string, bool) {
	messages := make([]message, len(roles))
	for i, role := range roles {
		messages[i] = message{role: role, content: probeWord(i)}
	}
	text, err := t.try(nil, messages...)
	rest, found := text, err == nil
	for i := 0; found && i < len(messages); i++ {
		_, rest, found = strings.Cut(rest, messages[i].content)
	}
	return text, found
}

// arrange returns the messages in roles that the template prints. None changes place,
// since that would spoil the cached prefix.
func (r roleRules) arrange(messages []message) []message {
	for i := range messages {
		if messages[i].role == roleDeveloper && !r.developer {
			messages[i].role = roleSystem
		}
	}

	var out []message
	leading := runLength(messages, roleSystem)
	keepLeading := r.system
	if last := messages[len(messages)-1].role; last == roleAssistant || last == roleTool {
		keepLeading = r.systemBeforeReply
	}
	if leading > 0 {
		messages[leading-1] = merge(messages[:leading])
		messages = messages[leading-1:]
		if keepLeading {
			out, messages = append(out, messages[0]), messages[1:]
		}
	}

	for len(messages) > 0 {
		run := messages[:max(1, runLength(messages, roleUser, roleSystem))]
		messages = messages[len(run):]
		for i := range run {
			if run[i].role == roleSystem && !r.lateSystem {
				run[i].role = roleUser
			}
		}
		for len(run) > 0 {
			n := 1
			if !r.repeatedUser {
				n = max(1, runLength(run, roleUser))
			}
			out, run = append(out, merge(run[:n])), run[n:]
		}
	}
	return out
}

// runLength counts the messages at the start that have one of the roles.
func runLength(messages []message, roles ...string) int {
	n := 0
	for n < len(messages) && slices.Contains(roles, messages[n].role) {
		n++
	}
	return n
}

// merge joins messages of one role, as paragraphs.
func merge(messages []message) message {
	if len(messages) == 1 {
		return messages[0]
	}
	var merged message
	var texts []string
	for _, m := range messages {
		merged.role, merged.name = m.role, cmp.Or(merged.name, m.name)
		if m.content != "" {
			texts = append(texts, m.content)
		}
	}
	merged.content = strings.Join(texts, "\n\n")
	return merged
}
