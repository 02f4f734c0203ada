package server

import (
	"cmp"
	"strings"

	"github.com/tacho/tacho/sdk"
)

// putInfill completes the body of a text completion, and returns its URL. A server that would ignore a suffix is not asked.
func (s *Server) putInfill(body object, id *identity, r *sdk.Request) (string, error) {
	in := r.Infill
	if id.kind != llama && !id.takesAnyKey() {
		return "", id.lacks("model", "fill-in-the-middle")
	} else if id.kind == generic || id.kind == tacho && !in.Window {
		body["prompt"], body["suffix"] = promptAndSuffix(in)
		return s.Address.api + "/completions", nil
	}
	prefix, line := in.Prefix, in.Line
	// llama-server would find control tokens in the line.
	if id.kind == llama && markSpelling.MatchString(line) {
		prefix, line = prefix+line, ""
	}
	files := []object{}
	for _, file := range in.Files {
		files = append(files, object{"filename": file.Name, "text": file.Text})
	}
	body["input_prefix"], body["prompt"], body["input_suffix"], body["input_extra"] = prefix, line, in.Suffix, files
	if top, ok := r.Logprobs.Get(); ok {
		body["n_probs"] = max(top, 1)
	}
	for _, key := range []string{"stream_options", "verbose", "response_fields", "logprobs"} {
		delete(body, key)
	}
	return s.Address.root + "/infill", nil
}

// promptAndSuffix flattens an infill for a route that takes only those two keys. Neither is empty, since the route
// would then treat the request as another kind.
func promptAndSuffix(in *sdk.Infill) (prompt, suffix string) {
	var text strings.Builder
	for _, file := range in.Files {
		text.WriteString(file.Text + "\n\n")
	}
	return cmp.Or(text.String()+in.Prefix+in.Line, "\n"), cmp.Or(in.Suffix, "\n")
}
