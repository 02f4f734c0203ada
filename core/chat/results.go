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
	take := func(replies bool) (run []sdk.Message) {
		n := 0
		for n < len(messages) && (messages[n].Role == roleAssistant || len(messages[n].Calls) > 0) == replies {
			n++
		}
		run, messages = messages[:n:n], messages[n:]
		return run
	}
	for _, m := range take(false) {
		out = append(out, unpaired(m))
	}
	for len(messages) > 0 {
		replies := take(true)
		following := take(false)
		// Some clients send one reply as several messages, and then all its results.
		if i := firstAnswered(replies, following); i >= 0 {
			replies = append(replies[:i:i], joined(replies[i:]))
		}
		last := len(replies) - 1
		for _, m := range replies[:last] {
			out = append(append(out, m), answers(m.Calls, nil)...)
		}
		if out = append(out, replies[last]); !open || len(following) > 0 {
			out = append(out, answers(replies[last].Calls, following)...)
		}
	}
	return out
}

// firstAnswered returns the index of the first reply that has a call which the following messages may answer, or -1.
func firstAnswered(replies, following []sdk.Message) int {
	if len(following) == 0 || following[0].Role != roleTool {
		return -1
	}
	answered := map[string]bool{}
	for _, m := range following {
		if m.Role == roleTool {
			answered[m.CallID] = true
		}
	}
	return slices.IndexFunc(replies, func(m sdk.Message) bool {
		return slices.ContainsFunc(m.Calls, func(c sdk.Call) bool { return answered[c.ID] || c.ID == "" || answered[""] })
	})
}

// answers returns one result for each call, taken from the following messages, and then the rest of those messages.
func answers(calls []sdk.Call, following []sdk.Message) []sdk.Message {
	var results, others []sdk.Message
	found := make([][]sdk.Message, len(calls))
	// byID lists the unanswered calls of each id. The last one stays in the list, and takes any further results.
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
	// A call or a result without an id is paired by its position.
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
	return append(results, others...)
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
	var texts, reasoning []string
	endText := func() {
		if len(texts) > 0 {
			all.Content, texts = append(all.Content, sdk.Part{Text: strings.Join(texts, "\n\n")}), nil
		}
	}
	for _, m := range messages {
		if all.Calls = append(all.Calls, m.Calls...); m.Reasoning != "" {
			reasoning = append(reasoning, m.Reasoning)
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
	all.Reasoning = strings.Join(reasoning, "\n\n")
	return all
}
