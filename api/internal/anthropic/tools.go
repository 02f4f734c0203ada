package anthropic

import (
	"fmt"
	"strings"

	"github.com/tacho/tacho/api/internal/wire"
	"github.com/tacho/tacho/sdk"
)

// readTools gives a description and a schema to each built-in tool that the client runs. A request declares those only
// by their type, which only Claude is trained to know.
func readTools(body wire.Object) *wire.Tools {
	var tools wire.Tools
	// Anthropic's servers call the tools of MCP servers, and Tacho does not.
	body.Get("mcp_servers").Each(wire.MaxTools, func(server wire.Value) { tools.LeaveOut(server.Required().Object().Get("name").Required()) })
	body.Get("tools").Each(wire.MaxTools, func(item wire.Value) {
		o := item.Required().Object()
		kind := o.Get("type")
		add := func(description, properties, required string) {
			tools.Add(sdk.Tool{
				Name: o.Get("name").Required().Text(), Description: description, Strict: o.Get("strict").Bool(),
				Parameters: fmt.Appendf(nil, `{"type": "object", "properties": {%s}, "required": [%s]}`, properties, required),
			}, o.Get("name"))
		}
		// A type is a name and a date, as in bash_20250124.
		name, date := kind.Text(), ""
		if at := strings.LastIndex(name, "_2"); at >= 0 {
			name, date = name[:at], name[at+1:]
		}
		switch name {
		case "", "custom":
			tools.Add(wire.ReadFunction(o, "input_schema"), o.Get("name"))
		case "bash":
			add("Runs a command in a bash shell that lasts between calls, and returns its output.", bashProperties, "")
		case "text_editor":
			add("Reads and edits text files.", editorProperties(date), `"command", "path"`)
		case "memory":
			add("Keeps your notes in files under /memories, which last between conversations. "+
				"View that folder before you begin a task, and write down there what you will need later.", memoryProperties, `"command"`)
		case "computer":
			add(describeComputer(o), computerProperties(date, o.Get("enable_zoom").Bool()), `"action"`)
		case "computer_toolset", "browser_toolset":
			kind.Unsupported("%.40q is not supported: declare its tools one by one, each with an input_schema", kind.Text())
		default:
			tools.LeaveOut(kind)
		}
	})
	return &tools
}

const bashProperties = `
	"command": {"type": "string", "description": "The command to run."},
	"restart": {"type": "boolean", "description": "True starts a new shell, and needs no command."}`

const fileProperties = `
	"path": {"type": "string", "description": "The path of the file or folder."},
	"view_range": {"type": "array", "items": {"type": "integer"},
		"description": "For view: the first and the last line, from 1. A last line of -1 is the end."},
	"file_text": {"type": "string", "description": "For create: the whole text of the file."},
	"old_str": {"type": "string", "description": "For str_replace: the exact text to replace, which must occur once."},
	"insert_line": {"type": "integer", "description": "For insert: the line after which the text goes. 0 is the start."}`

const newTextProperties = `
	"new_str": {"type": "string", "description": "For str_replace: the text that takes the place of old_str."},
	"insert_text": {"type": "string", "description": "For insert: the text to add."}`

const memoryProperties = `
	"command": {"type": "string", "enum": ["view", "create", "str_replace", "insert", "delete", "rename"]},` +
	fileProperties + "," + newTextProperties + `,
	"old_path": {"type": "string", "description": "For rename: the present path."},
	"new_path": {"type": "string", "description": "For rename: the new path."}`

func editorProperties(date string) string {
	commands, newText := `"view", "create", "str_replace", "insert"`, newTextProperties
	if date < "20250429" {
		commands += `, "undo_edit"`
	}
	if date < "20250728" {
		newText = `"new_str": {"type": "string", "description": "For str_replace and insert: the new text."}`
	}
	return `"command": {"type": "string", "enum": [` + commands + `]},` + fileProperties + "," + newText
}

func describeComputer(o wire.Object) string {
	const mostPixels = 1 << 16
	width, height := o.Get("display_width_px").Required().Int(1, mostPixels), o.Get("display_height_px").Required().Int(1, mostPixels)
	return fmt.Sprintf("Works a desktop with its mouse and keyboard. The screen is %d pixels wide and %d high. "+
		"Take a screenshot to see it before you act.", width.Or(0), height.Or(0))
}

func computerProperties(date string, zoom bool) string {
	actions := `"screenshot", "key", "type", "cursor_position", "mouse_move", ` +
		`"left_click", "left_click_drag", "right_click", "middle_click", "double_click"`
	properties := `
		"coordinate": {"type": "array", "items": {"type": "integer"}, "description": "Where the mouse goes: x and y, in pixels from the top left."},
		"text": {"type": "string", "description": "The text to type, or the keys to press, such as Return or ctrl+s."}`
	if date >= "20250124" {
		actions += `, "triple_click", "left_mouse_down", "left_mouse_up", "hold_key", "scroll", "wait"`
		properties += `,
			"start_coordinate": {"type": "array", "items": {"type": "integer"}, "description": "For left_click_drag: where it begins."},
			"scroll_direction": {"type": "string", "enum": ["up", "down", "left", "right"]},
			"scroll_amount": {"type": "integer", "description": "For scroll: how many notches of the wheel."},
			"duration": {"type": "number", "description": "For hold_key and wait: how many seconds."}`
	}
	if zoom {
		actions += `, "zoom"`
		properties += `, "region": {"type": "array", "items": {"type": "integer"}, "description": "For zoom: left, top, right and bottom."}`
	}
	return `"action": {"type": "string", "enum": [` + actions + `]},` + properties
}
