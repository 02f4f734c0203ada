package checkpoint

import (
	"cmp"
	"regexp"
	"strings"

	"github.com/tacho/tacho/plugins/internal/format/gguf"
	"github.com/tacho/tacho/sdk"
)

// readInfill finds the fill-in-the-middle tokens. It tries their spellings first, since only those tell the order of
// prefix and suffix, and then the ids in the file.
func readInfill(keys map[string]gguf.Value, tokens []string) sdk.InfillTokens {
	if known := sdk.FindInfill(tokens); known.Prefix != "" {
		return known
	}
	named := func(role string) string {
		if id, ok := keys["tokenizer.ggml."+role+"_token_id"].Any().(uint32); ok && int(id) < len(tokens) {
			return strings.ToValidUTF8(tokens[id], "")
		}
		return ""
	}
	return NamedInfill(sdk.InfillTokens{
		Prefix: cmp.Or(named("fim_pre"), named("prefix")), Suffix: cmp.Or(named("fim_suf"), named("suffix")),
		Middle: cmp.Or(named("fim_mid"), named("middle")), Repo: named("fim_rep"), File: named("fim_sep"),
	})
}

var markSpelling = regexp.MustCompile(`^[ ▁]?[<\[].+[>\]]$`)

// NamedInfill filters the infill tokens that a file gives by id. Older converters wrote Code Llama's or CodeGemma's ids
// into other models too, where they are ordinary or unused tokens.
func NamedInfill(t sdk.InfillTokens) sdk.InfillTokens {
	for _, spelling := range []*string{&t.Prefix, &t.Suffix, &t.Middle, &t.Repo, &t.File} {
		if !markSpelling.MatchString(*spelling) || strings.HasPrefix(*spelling, "<unused") {
			*spelling = ""
		}
	}
	if t.Prefix == "" || t.Suffix == "" || t.Middle == "" {
		return sdk.InfillTokens{}
	}
	return t
}
