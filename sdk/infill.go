package sdk

import "slices"

// InfillTokens spells a model's fill-in-the-middle tokens, each of which is among [Vocab.Control].
type InfillTokens struct {
	// Prefix and Suffix come before the text on each side of the gap. Both are empty if the model cannot fill one.
	Prefix, Suffix string
	// Middle ends the prompt. It is empty if the reply simply goes on from the prefix.
	Middle string
	// Repo comes before a repository's name, and File before the name of each file in it. Either may be empty.
	Repo, File string
	// SuffixFirst puts the suffix before the prefix.
	SuffixFirst bool
}

var infillFamilies = []InfillTokens{
	{Prefix: "<|fim_prefix|>", Suffix: "<|fim_suffix|>", Middle: "<|fim_middle|>"},                   // Qwen, CodeGemma, Granite 4
	{Prefix: "<fim_prefix>", Suffix: "<fim_suffix>", Middle: "<fim_middle>"},                         // StarCoder, Granite 3
	{Prefix: "<fim-prefix>", Suffix: "<fim-suffix>", Middle: "<fim-middle>"},                         // SantaCoder
	{Prefix: "<｜fim▁begin｜>", Suffix: "<｜fim▁hole｜>", Middle: "<｜fim▁end｜>"},                         // DeepSeek
	{Prefix: "▁<PRE>", Suffix: "▁<SUF>", Middle: "▁<MID>"},                                           // Code Llama
	{Prefix: "<PRE>", Suffix: "<SUF>", Middle: "<MID>"},                                              // Code Llama, respelled
	{Prefix: "<|code_prefix|>", Suffix: "<|code_suffix|>", Middle: "<|code_middle|>"},                // GLM
	{Prefix: "<|prefix|>", Suffix: "<|suffix|>", Middle: "<|middle|>"},                               // Falcon-H1
	{Prefix: "<|plamo:fim_prefix|>", Suffix: "<|plamo:fim_suffix|>", Middle: "<|plamo:fim_middle|>"}, // PLaMo
	{Prefix: "[PREFIX]", Suffix: "[SUFFIX]", SuffixFirst: true},                                      // Codestral
}

// These are the ones that llama.cpp knows, so that a model gets the same prompt from both.
var (
	repoTokens = []string{"<|fim_repo|>", "<|repo_name|>", "<fim-repo>", "<REPO>", "<reponame>"}
	fileTokens = []string{"<|file_sep|>", "<|plamo:file_separator|>"}
)

// FindInfill returns the fill-in-the-middle tokens among a vocabulary's spellings, if they are of a known family.
func FindInfill(spellings []string) InfillTokens {
	first := func(wanted ...string) string {
		for _, spelling := range wanted {
			if slices.Contains(spellings, spelling) {
				return spelling
			}
		}
		return ""
	}
	for _, t := range infillFamilies {
		if first(t.Prefix) != "" && first(t.Suffix) != "" && first(t.Middle) == t.Middle {
			t.Repo, t.File = first(repoTokens...), first(fileTokens...)
			return t
		}
	}
	return InfillTokens{}
}

// CanInfill reports that the model can write the text between two others, or that its engine passes such a request on.
func (i Info) CanInfill() bool { return i.Abilities.Infill || i.Vocab.Infill.Prefix != "" }

// Infill asks for the text that goes between two others. All of it is ordinary text.
type Infill struct {
	Prefix, Suffix string
	// Line follows Prefix, and is the part of the cursor's line before the cursor, if the client sent that apart.
	Line string
	// Files come before the prefix, the most useful last.
	Files []InfillFile
	// Window asks for only the text near the cursor, as llama-server's /infill takes it.
	Window bool
}

// InfillFile is another file of the project, or a part of one.
type InfillFile struct{ Name, Text string }
