package checkpoint

// Parts lists the files of a GGUF model, given the first.
func Parts(first string) []string {
	parts := []string{first}
	for next := splitPart(first, 2); next != first && exists(next); next = splitPart(first, len(parts)+1) {
		parts = append(parts, next)
	}
	return parts
}
