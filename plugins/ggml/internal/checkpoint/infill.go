package checkpoint

import (
	"cmp"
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
	t := sdk.InfillTokens{
		Prefix: cmp.Or(named("fim_pre"), named("prefix")), Suffix: cmp.Or(named("fim_suf"), named("suffix")),
		Middle: cmp.Or(named("fim_mid"), named("middle")), Repo: named("fim_rep"), File: named("fim_sep"),
	}
	if t.Prefix == "" || t.Suffix == "" || t.Middle == "" {
		return sdk.InfillTokens{}
	}
	return t
}
