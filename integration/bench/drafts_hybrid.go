package main

import (
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/tidwall/gjson"
)

// draftHybrid measures drafts on a recurrent model, where a rejected draft must be rolled back. The weights are random,
// so the model copies nothing. An edit is therefore a prediction: the model's own reply, with some words changed.
func draftHybrid() {
	const rounds, tokens, editEvery = 5, 256, 64
	var servers group
	defer servers.stop()
	s := slots{hybridWithHead(), 4, 2048}
	plain := servers.start(s.tacho())
	servers.start(s.draftingTacho("draft.mtp=false").named("no head"), s.draftingTacho().named("defaults"))

	// The reply is made of whole words, so that its text gives the same tokens again. It is sampled, or it would loop.
	bias := object{}
	for _, token := range plain.post("/tokenize", object{"content": heldOut(), "with_pieces": true}).Get("tokens").Array() {
		if word, ok := strings.CutPrefix(token.Get("piece").Str, " "); ok && len(word) > 1 && strings.Trim(word, "abcdefghijklmnopqrstuvwxyz") == "" {
			bias[token.Get("id").Raw] = 100
		}
	}
	ask := func(s *server, seed int, prediction string) (text string, timings map[string]gjson.Result) {
		request := object{"messages": user("Rewrite file " + strconv.Itoa(seed)), "max_tokens": tokens, "logit_bias": bias, "temperature": 1, "seed": 1 + seed}
		if prediction != "" {
			request["prediction"] = object{"type": "content", "content": prediction}
		}
		reply := fullReply(s, request, tokens)
		return reply.Get("choices.0.message.content").Str, reply.Get("timings").Map()
	}
	speedups := map[string][]float64{}
	earlier, _ := ask(plain, -1, "")
	// Each round has a new seed, or a server would draft from its earlier reply.
	for round := range 2 * rounds {
		want, plainTimings := ask(plain, round, "")
		work, prediction := "useless drafts", earlier
		if round%2 == 0 {
			words := strings.Split(want, " ")
			for i := editEvery / 2; i < len(words); i += editEvery {
				words[i] = "changed"
			}
			work, prediction = "an edit", strings.Join(words, " ")
		}
		for _, s := range rotated(servers[1:], round/2) {
			got, timings := ask(s, round, prediction)
			if got != want {
				failf("drafts changed the reply %q to %q", want, got)
			}
			name, rate, plainRate := work+", "+s.name, timings["predicted_per_second"].Num, plainTimings["predicted_per_second"].Num
			printf("%s: %.1f against %.1f tokens/s, with %d of %d draft tokens accepted", name, rate, plainRate,
				timings["draft_n_accepted"].Int(), timings["draft_n"].Int())
			speedups[name] = append(speedups[name], rate/plainRate)
		}
		earlier = want
	}
	rows := []string{"\tspeed, over plain decoding"}
	for _, name := range slices.Sorted(maps.Keys(speedups)) {
		rows = append(rows, name+"\t"+spread(speedups[name], 2))
	}
	printTable(rows)
}

// fullReply fails unless the reply has that many tokens, since speeds compare only over the same work.
func fullReply(s *server, request object, tokens int64) gjson.Result {
	reply := s.post(chatRoute, request)
	if got := reply.Get("usage.completion_tokens").Int(); got != tokens {
		failf("a reply has %d tokens, not %d", got, tokens)
	}
	return reply
}
