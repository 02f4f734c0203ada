package checkpoint

import (
	"cmp"
	"regexp"
	"strings"

	"github.com/tacho/tacho/plugins/internal/format/gguf"
	"github.com/tacho/tacho/sdk"
)

// readInfill goes by the tokens' spellings first, as only those tell their order, and then by the ids that the file gives.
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

// NamedInfill vets the tokens whose ids a file gives. Older converters wrote Code Llama's or CodeGemma's ids
// for other models too, where they are words or unused.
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
