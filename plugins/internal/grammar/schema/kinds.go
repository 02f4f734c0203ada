package schema

// kinds is a set of JSON's types, with whole numbers apart from the others.
type kinds uint8

const (
	null kinds = 1 << iota
	boolean
	integer
	fraction
	text
	array
	object
	number  = integer | fraction
	anyKind = object<<1 - 1
)

var typeNames = map[string]kinds{
	"null": null, "boolean": boolean, "integer": integer, "number": number, "string": text, "array": array, "object": object,
}

func (d *document) kindOf(v *value) kinds {
	switch v.kind {
	case 'n':
		return null
	case '"':
		return text
	case '[':
		return array
	case '{':
		return object
	case '0':
		if d.number(v).IsInt() {
			return integer
		}
		return fraction
	}
	return boolean
}
