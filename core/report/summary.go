package report

import (
	"fmt"
	"strconv"
	"time"
)

const (
	// noticeableMS is the least that a cause must cost to be worth a remedy.
	noticeableMS = 250
	// longPrompt is the fewest tokens for which a shorter prompt is a remedy.
	longPrompt = 256
	// Decoding that reaches nearBandwidth of the memory's bandwidth is bound by memory. Below that something else slows
	// it, unless a token takes less than slowTokenMS: such short steps are mostly fixed costs, which no setting
	// removes.
	nearBandwidth = 0.6
	slowTokenMS   = 20
)

// summarize names the largest cause of a request's time, and its remedy. It uses only what its reader may see and what
// the history stores. phase is empty for a request that has ended.
func summarize(e *Explain, f Figures, took time.Duration, phase Phase) string {
	var (
		largest  float64
		sentence func(*Explain, Figures, float64) string
		counted  float64
	)
	weigh := func(ms float64, say func(*Explain, Figures, float64) string) {
		if counted += max(ms, 0); ms > largest {
			largest, sentence = ms, say
		}
	}
	weigh(orZero(e.PrepareMS), sayPrepare)
	weigh(orZero(e.SwapMS), saySwap)
	weigh(e.LoadMS, sayLoad)
	weigh(orZero(e.BusyMS), sayBusy)
	weigh(orZero(e.PrefixMS), sayPrefix)
	weigh(orZero(e.RestoreMS), sayRestore)
	weigh(milliseconds(f.Queue.Or(0))-counted, sayUnnamedWait)

	prefill := milliseconds(f.Prefill.Or(0)) - orZero(e.PromptWaitMS)
	recomputed := prefill * float64(f.Recomputed) / float64(max(f.computed()-f.Unread, 1))
	weigh(orZero(e.PromptWaitMS), sayPromptWait)
	weigh(orZero(e.LostMS), sayLost)
	weigh(recomputed, sayRecomputed)
	weigh(prefill-orZero(e.LostMS)-recomputed, sayPrefill)

	weigh(orZero(e.OthersPrefillMS), sayOthersPrefill)
	weigh(orZero(e.PreemptedMS), sayPreempted)
	decode := milliseconds(f.Decode.Or(0)) - orZero(e.OthersPrefillMS) - orZero(e.PreemptedMS)
	// Where one of its sequences decoded while another was prefilled, the prefill took most of each step.
	overlap := max(counted+decode-milliseconds(took), 0)
	weigh(decode-overlap, func(e *Explain, f Figures, _ float64) string { return sayDecode(e, f, decode) })

	switch rest := milliseconds(took) - counted; {
	case phase == Queued:
		weigh(rest, sayStillWaiting)
	case phase == Decoding && f.Completion == 0:
		decoding := milliseconds(took - f.FirstToken.Or(took))
		weigh(decoding, sayStillDecoding)
		weigh(rest-decoding, sayUnexplained)
	case phase == Decoding && e.PreemptedMS != nil:
		weigh(rest, sayStillPaused)
	case phase == "" && f.Decode.IsSet() && f.Completion > f.DecodeTokens+1 && f.Queue.IsSet() && !f.Outside:
		weigh(rest, sayLaterSequences) // Each sequence has one token from before its decoding.
	default:
		weigh(rest, sayUnexplained)
	}
	if largest < noticeableMS {
		return "Nothing held this request up: no part of it took more than " + formatDuration(largest) + "."
	}
	return sentence(e, f, largest)
}

func sayPrepare(_ *Explain, _ Figures, ms float64) string {
	return "Reading and preparing the request took " + formatDuration(ms) + ": look for a slow upload, a very large prompt or schema, or a machine with no core free."
}

const keepBoth = "if that is frequent, raise max_loaded or the memory budget so that both stay loaded."

func saySwap(_ *Explain, _ Figures, ms float64) string {
	return "Waited " + formatDuration(ms) + " for a loaded model to finish its requests and make room: " + keepBoth
}

func sayLoad(e *Explain, _ Figures, ms float64) string {
	// Pinning one of two models that swap with each other would lock the other out.
	if orZero(e.SwapMS) > 0 {
		return "Waited " + formatDuration(ms) + " for the model to load in the place of a loaded one: " + keepBoth
	}
	return "Waited " + formatDuration(ms) + " for the model to load: preload = true loads it at the start, and pinned = true keeps it loaded."
}

// A request that has a slot also counts as busy, until the first step of its prefill.
func sayBusy(_ *Explain, _ Figures, ms float64) string {
	return "Waited " + formatDuration(ms) + " behind other requests or their prompts: " +
		"raise the priority of this client's key or, if they had every slot, parallel and kv_tokens (on an upstream, its slots)."
}

func sayPrefix(_ *Explain, _ Figures, ms float64) string {
	return "Waited " + formatDuration(ms) + " for another request to compute the start of the same prompt, which saved computing it twice."
}

func sayRestore(e *Explain, _ Figures, ms float64) string {
	if e.Tier == "disk" {
		return "Reading the cached prompt back from disk took " + formatDuration(ms) + ": raise cache.ram to keep it in memory."
	}
	return "Bringing the cached prompt back took " + formatDuration(ms) + ": raise kv_tokens to keep it in the KV cache."
}

func sayUnnamedWait(_ *Explain, _ Figures, ms float64) string {
	return "Waited " + formatDuration(ms) + " for the engine to start, and it has not said why: if it was busy, let it run more requests at once."
}

func sayStillWaiting(_ *Explain, _ Figures, ms float64) string {
	return "Has waited " + formatDuration(ms) + " for the engine, which says why once it starts."
}

func sayStillDecoding(_ *Explain, _ Figures, ms float64) string {
	return "Has been generating for " + formatDuration(ms) + ", and the engine gives its figures at the end."
}

func sayStillPaused(_ *Explain, _ Figures, ms float64) string {
	return "Has had no token for " + formatDuration(ms) + ": it may be paused for other requests, which the engine says once it goes on."
}

func sayLaterSequences(_ *Explain, _ Figures, ms float64) string {
	return "Its later choices or prompts waited " + formatDuration(ms) + " for their turn: ask for fewer at once, or raise parallel."
}

func sayUnexplained(_ *Explain, _ Figures, ms float64) string {
	return "The engine has not said what it spent " + formatDuration(ms) + " on."
}

func sayPromptWait(_ *Explain, _ Figures, ms float64) string {
	return "Other requests took " + formatDuration(ms) + " while the prompt was computed: raise the priority of this client's key, or lower parallel."
}

func sayLost(e *Explain, _ Figures, ms float64) string {
	loss := "Computing " + tokens(*e.LostTokens) + " again took " + formatDuration(ms)
	switch {
	case e.Cause == Evicted:
		return loss + ", as the cache no longer had them: raise kv_tokens or cache.ram (on an upstream, its own cache), or set cache.disk."
	case e.Cause == Reloaded:
		return loss + ", as the model had been loaded again: set cache.disk, or pinned = true."
	case e.Cause == Rerendered:
		return loss + ", as the last reply came back in another form at " + e.FirstDifference +
			": have the client send it back unchanged, or set a chat_template that writes it as the model does."
	case e.FirstDifference == "cache_prompt" || e.FirstDifference == "echo":
		return loss + ", as the request's " + e.FirstDifference + " bypassed the cache: leave it out to reuse them."
	case e.FirstDifference == "chat_template":
		return loss + ", as the chat template rewrote earlier turns: set a chat_template that keeps them."
	case e.FirstDifference != "":
		return loss + ", as the prompt changed at " + e.FirstDifference + ": keep its start fixed, and put what varies last."
	}
	return loss + ": keep the start of the prompt fixed, and put what varies last."
}

func sayRecomputed(_ *Explain, f Figures, ms float64) string {
	return "Computing " + tokens(f.Recomputed) + " a second time took " + formatDuration(ms) + ", as the engine did not keep them: " +
		"ask for fewer choices at once or, unless it is an upstream, raise kv_tokens."
}

func sayPrefill(e *Explain, f Figures, ms float64) string {
	if f.Outside {
		return "The upstream took " + formatDuration(ms) + " to start its answer, and does not say how much of that was its own queue."
	}
	computed := f.Uncached() - f.Unread
	if e.LostTokens != nil {
		computed -= *e.LostTokens
	}
	work := "Computing " + tokens(computed) + " of the prompt took " + formatDuration(ms)
	if !f.Cached.IsSet() || computed <= 0 {
		computed, work = f.Prompt, "Reading a prompt of "+tokens(f.Prompt)+" took "+formatDuration(ms)
	}
	if computed < longPrompt {
		return work + "."
	}
	return work + ": a shorter prompt, a smaller model or a faster device would cut that."
}

func sayOthersPrefill(_ *Explain, _ Figures, ms float64) string {
	return "Other requests' prompts took " + formatDuration(ms) + " between its tokens: raise the priority of this client's key, or lower parallel."
}

func sayPreempted(_ *Explain, _ Figures, ms float64) string {
	return "Was paused for " + formatDuration(ms) + " to make room for other requests: raise kv_tokens and parallel, or the priority of this client's key."
}

func sayDecode(e *Explain, f Figures, ms float64) string {
	work := "Generating " + tokens(f.Completion) + " took " + formatDuration(ms)
	batch := max(orZero(e.BatchSize), 1)
	batched := ""
	if batch >= 1.5 {
		batched = fmt.Sprintf(" in batches of %.0f", batch)
	}
	if e.BandwidthShare == nil {
		return work + batched + "."
	}
	share := *e.BandwidthShare
	work += fmt.Sprintf("%s, at %.0f%% of the memory's bandwidth", batched, 100*share)
	// Choices that decode together each get a token from a step. Drafts add rows to a step, as a batch does.
	steps := float64(f.DecodeTokens) / min(float64(max(f.Completion-f.DecodeTokens, 1)), batch)
	rows := batch * (1 + float64(f.Drafted)/float64(max(f.DecodeTokens-f.Accepted, 1)))
	switch {
	case share >= nearBandwidth && f.Accepted > f.Completion/4: // Drafts already do their part.
		return work + ": the machine is the limit, so only a smaller quantization or a faster device would be faster."
	case share >= nearBandwidth:
		return work + ": the machine is the limit, so only a smaller quantization, drafts or a faster device would be faster."
	case ms < slowTokenMS*steps:
	case share*rows < nearBandwidth:
		return work + ", which is low: check the threads option, that all layers are on the GPU if there is one, and that no other program is busy."
	case batched != "":
		return work + ": a batch is bound by compute, so a lower parallel would speed up each request, and serve fewer."
	}
	return work + ", and needs no remedy."
}

func formatDuration(ms float64) string {
	if ms < 999.5 {
		return strconv.FormatFloat(max(ms, 1), 'f', 0, 64) + " ms"
	}
	return strconv.FormatFloat(ms/1e3, 'f', 1, 64) + " s"
}

func tokens(n int) string {
	if n == 1 {
		return "1 token"
	}
	return grouped(n) + " tokens"
}
