package server

import (
	"encoding/json"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/tacho/tacho/sdk"
)

const (
	// maxCallBytes bounds a reply's calls, which are all kept in memory. The calls that were held back must also fit in
	// one event.
	maxCallBytes = 3 << 20
	// callOverhead is added to each call's size, so that empty calls count too.
	callOverhead = 128
)

// calls puts fragments of tool calls in order. One call streams, and any that overlap it wait for the end.
type calls struct {
	// single drops every call but the first, for servers that ignore parallel_tool_calls.
	single  bool
	all     []*call
	byIndex map[int64]*call
	// current is the index in all of the call that is streaming.
	current int
	size    int
}

type call struct {
	id, name  string
	arguments strings.Builder
	begun     bool
	sent      int
}

func (c *call) size() int { return len(c.id) + len(c.name) + c.arguments.Len() }

func (c *calls) add(fragments gjson.Result) (deltas []sdk.CallDelta) {
	for _, fragment := range fragments.Array() {
		index, id := fragment.Get("index"), fragment.Get("id").Str
		name, arguments := fragment.Get("function.name").Str, fragment.Get("function.arguments")
		to := c.byIndex[index.Int()]
		// Some servers give every call the same index, or none.
		if to == nil || name != "" && (!index.Exists() && id == "" || id != "" && to.id != "" && id != to.id) {
			if c.current == len(c.all)-1 && json.Valid([]byte(c.all[c.current].arguments.String())) {
				deltas = c.flush(deltas)
				c.current++
			}
			to, c.size = &call{}, c.size+callOverhead
			c.all, c.byIndex[index.Int()] = append(c.all, to), to
		}
		before := to.size()
		if to.id == "" {
			to.id = id
		}
		// A name may come in pieces, or whole each time.
		if !to.begun && name != to.name {
			to.name += name
		}
		if arguments.IsObject() {
			to.arguments.WriteString(arguments.Raw)
		} else {
			to.arguments.WriteString(arguments.Str)
		}
		c.size += to.size() - before
		if to == c.all[c.current] && to.arguments.Len() > 0 {
			deltas = c.flush(deltas)
		}
	}
	return deltas
}

// rest returns the calls that were held back.
func (c *calls) rest() (deltas []sdk.CallDelta) {
	for ; c.current < len(c.all); c.current++ {
		deltas = c.flush(deltas)
	}
	return deltas
}

// flush appends what is new of the current call.
func (c *calls) flush(deltas []sdk.CallDelta) []sdk.CallDelta {
	call := c.all[c.current]
	if call.name == "" || c.single && c.current > 0 {
		return deltas
	}
	delta := sdk.CallDelta{Arguments: valid(call.arguments.String()[call.sent:])}
	if !call.begun {
		delta.ID, delta.Name = valid(call.id), valid(call.name)
	}
	if call.begun, call.sent = true, call.arguments.Len(); delta == (sdk.CallDelta{}) {
		return deltas
	}
	return append(deltas, delta)
}

// valid makes a text fit to cross the plugin protocol as a string.
func valid(text string) string { return strings.ToValidUTF8(text, "\uFFFD") }
