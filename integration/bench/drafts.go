package main

import "slices"

// This file measures speculative decoding with `tacho bench`. Tacho has no draft block, except in draftModel.

func draftEdit() {
	const (
		llamaSimple = "--spec-type ngram-simple --spec-ngram-simple-size-n 3 --spec-ngram-simple-size-m 11"
		llamaMod    = "--spec-type ngram-mod --spec-ngram-mod-n-match 4 --spec-ngram-mod-n-min 1 --spec-ngram-mod-n-max 11"
		ikSimple    = "--spec-type ngram-simple:n_max=15,ngram_size_n=3,ngram_size_m=15"
		ikSuffix    = "--spec-type suffix:n_min=1,p_min=0.3,suffix_min_match_len=2,n_max="
	)
	s := slots{published(smolLM2, "Q4_K_M"), 1, 1024}
	peers := slices.Concat(
		s.llama(llamaSimple+" -fa on", llamaSimple+" -fa off", llamaMod+" -fa on"),
		s.ik(ikSimple+" -fa on", ikSimple+" -rtr -fa on"),
		s.ik(ikSuffix+"7 -rtr -fa off", ikSuffix+"15 -fa on", ikSuffix+"15 -rtr -fa on", ikSuffix+"31 -fa on"),
	)
	comparison{"draft-edit", "edit", []recipe{s.draftingTacho()}, peers}.restarting()
}

func draftModel() {
	s, small := slots{published(smolLM2, "Q4_K_M"), 1, 1024}, converted(smolLM2Small+":Q4_0")
	drafting := s.llama("--spec-type draft-simple --spec-draft-n-max 3 -fa off", "--spec-type draft-simple --spec-draft-n-max 15 --spec-draft-p-min 0.6 -fa on")
	for i := range drafting {
		drafting[i].args = append(drafting[i].args, "-md", small)
	}
	peers := slices.Concat(s.llama("-fa off"), drafting, s.ik("-rtr -fa off"))
	comparison{"draft-model", "prose", []recipe{s.draftingTacho("draft.source=" + small)}, peers}.restarting()
}

func draftProse() { whereDraftsCannotHelp("draft-prose", published(smolLM2, "Q4_K_M")) }

func draftHead() { whereDraftsCannotHelp("draft-head", hybridWithHead()) }

// whereDraftsCannotHelp compares Tacho with itself, to show what drafts cost.
func whereDraftsCannotHelp(name, model string) {
	s := slots{model, 8, 512}
	comparison{name: name, workloads: "prose,prose-streams,streams", ours: []recipe{s.draftingTacho(), s.tacho().named("plain")}}.together()
}
