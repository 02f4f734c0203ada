package chat

import (
	"cmp"
	"slices"
	"strings"

	"github.com/tacho/tacho/sdk"
)

const noResult = "[This call returned no result.]"

// PairResults returns messages in which each call has one result, straight after its message and in the calls' order,
// since most templates print no ids. A call without a result gets a note, and a result without a call becomes the user's text.
// Nothing moves past a later reply, so the prefix that this reply was written for stays cached.
// open says that no new reply follows, so that calls in the last message are still waiting.
func PairResults(messages []sdk.Message, open bool) []sdk.Message {
	out := make([]sdk.Message, 0, len(messages))
	for len(messages) > 0 {
		m := messages[0]
		if messages = messages[1:]; len(m.Calls) == 0 || open && len(messages) == 0 {
			out = append(out, unpaired(m))
			continue
		}
		// Some clients send one reply as several messages, and then all its results.
		if n := slices.IndexFunc(messages, func(m sdk.Message) bool { return m.Role != roleAssistant }); n > 0 && messages[n].Role == roleTool {
			m, messages = joined(append([]sdk.Message{m}, messages[:n]...)), messages[n:]
		}
		n := slices.IndexFunc(messages, func(m sdk.Message) bool { return m.Role == roleAssistant || len(m.Calls) > 0 })
		if n < 0 {
			n = len(messages)
		}
		results, others := answers(m.Calls, messages[:n])
		out, messages = append(append(append(out, m), results...), others...), messages[n:]
	}
	return out
}

// answers takes each call's result out of the messages that follow the calls.
func answers(calls []sdk.Call, following []sdk.Message) (results, others []sdk.Message) {
	found := make([][]sdk.Message, len(calls))
	// byID has the calls that are still to be answered, or else the last, which takes any further results.
	byID := map[string][]int{}
	for i, c := range calls {
		if c.ID != "" {
			byID[c.ID] = append(byID[c.ID], i)
		}
	}
	var rest []sdk.Message
	for _, m := range following {
		if waiting := byID[m.CallID]; m.Role == roleTool && waiting != nil {
			found[waiting[0]], byID[m.CallID] = append(found[waiting[0]], m), waiting[min(1, len(waiting)-1):]
		} else {
			rest = append(rest, m)
		}
	}
	// Where either side has no id, only the order is left.
	next := 0
	for _, m := range rest {
		for next < len(calls) && found[next] != nil {
			next++
		}
		if m.Role == roleTool && next < len(calls) && (m.CallID == "" || calls[next].ID == "") {
			found[next] = []sdk.Message{m}
		} else {
			others = append(others, unpaired(m))
		}
	}
	for i, c := range calls {
		result := sdk.Message{Role: roleTool, Content: []sdk.Part{{Text: noResult}}}
		if found[i] != nil {
			result = joined(found[i])
		}
		result.CallID, result.Name = c.ID, c.Name
		results = append(results, result)
	}
	return results, others
}

// unpaired makes a result that answers no call a turn of the user's. Any other message stays as it is.
func unpaired(m sdk.Message) sdk.Message {
	if m.Role != roleTool {
		return m
	}
	label := sdk.Message{Role: roleUser, Content: []sdk.Part{{Text: "[Result of an earlier call to " + cmp.Or(m.Name, "a tool") + "]"}}}
	return joined([]sdk.Message{label, m})
}

// joined adds the other messages to the first, as paragraphs.
func joined(messages []sdk.Message) sdk.Message {
	if len(messages) == 1 {
		return messages[0]
	}
	all := messages[0]
	all.Content, all.Calls = nil, nil
	var texts, thoughts []string
	endText := func() {
		if len(texts) > 0 {
			all.Content, texts = append(all.Content, sdk.Part{Text: strings.Join(texts, "\n\n")}), nil
		}
	}
	for _, m := range messages {
		if all.Calls = append(all.Calls, m.Calls...); m.Reasoning != "" {
			thoughts = append(thoughts, m.Reasoning)
		}
		for _, part := range m.Content {
			if part.Image != nil {
				endText()
				all.Content = append(all.Content, part)
			} else if part.Text != "" {
				texts = append(texts, part.Text)
			}
		}
	}
	endText()
	all.Reasoning = strings.Join(thoughts, "\n\n")
	return all
}
