package main

// structured gives constrained decoding's speed as a share of free decoding's, with no drafts.
func structured() {
	const pairs, tokens = 7, 128
	// The array is too long to end, so that every reply has the same number of tokens.
	const people = `{"type":"array","minItems":100,"items":{"type":"object","properties":{
		"name":{"type":"string","maxLength":40},"age":{"type":"integer","minimum":0,"maximum":120},"born":{"type":"string","format":"date"},
		"role":{"enum":["cook","porter"]},"about":{"type":"string"}},"required":["name","age","born","role","about"],"additionalProperties":false}}`
	s := slots{smolLM2Small + ":Q4_0", 1, 512}.tacho().start()
	defer s.stop()
	rate := func(seed int, keys object) float64 {
		request := object{"messages": user("List some people as JSON."), "max_tokens": tokens, "ignore_eos": true, "seed": seed}
		return fullReply(s, request.with(keys), tokens).Get("timings.predicted_per_second").Num
	}
	rate(0, nil)
	var free, constrained []float64
	for seed := range pairs {
		free = append(free, rate(seed, nil))
		constrained = append(constrained, rate(seed, object{"response_format": strictFormat([]byte(people))}))
	}
	printf("tokens/s: %s free, %s constrained; the ratio is %s", spread(free, 1), spread(constrained, 1), spread(ratios(constrained, free), 3))
}
