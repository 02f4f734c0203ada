package main

import (
	"os"
	"path"
)

// This file compares the exl engine, at 4 bits, with the peers on Q4_K_M of the same shape.

func exlSingle() { exlSpeed("smol qwen granite", "prefill-decode", 1, 768) }

func exlStreams() { exlSpeed("smol qwen granite", "streams", 8, 256) }

func exlLong() { exlSpeed("smol", "decode-long", 1, 4352) }

func exlSpeed(models, workload string, parallel, context int) {
	for _, name := range chosen("MODELS", models) {
		exl3, gguf := sameShape(name)
		printf("\n%s against %s", exl3, gguf)
		ours, theirs := slots{exl3, parallel, context}, slots{gguf, parallel, context}
		comparison{workload + "-exl-" + name, workload, []recipe{ours.tacho()}, theirs.everyPeer()}.together()
	}
}

// exlCodebooks compares Tacho with itself.
func exlCodebooks() {
	c := comparison{name: "exl-codebooks", workloads: "prefill-decode"}
	for _, codebook := range []string{"mul1", "mcg", "3inst"} {
		c.ours = append(c.ours, slots{randomSmolLM2(codebook), 1, 768}.tacho().named(codebook))
	}
	c.together()
}

// sameShape returns an entry of MODELS in both formats. Only granite is really quantized, as its weights choose its experts.
func sameShape(name string) (exl3, gguf string) {
	switch name {
	case "smol":
		return randomSmolLM2("mul1"), published(smolLM2, "Q4_K_M")
	case "qwen":
		shape := cached("Qwen3.5-2B-shape", func(folder string) { execute("python3", scripts+"qwen35_shape.py", pull(smolLM2Small), folder) })
		return cached("Qwen3.5-2B-random-mul1", func(folder string) { randomWeights(shape, folder) }),
			randomQ4KM("Qwen3.5-2B-random", func(folder string) { randomWeights(shape, folder, "-plain", "BF16") }, "--no-mtp")
	case "granite":
		return quantized(graniteExperts, "4"), published(graniteExperts, "Q4_K_M")
	}
	failf("MODELS takes smol, qwen and granite, not %s", name)
	return "", ""
}

func randomSmolLM2(codebook string) string {
	return cached(path.Base(smolLM2)+"-random-"+codebook, func(folder string) { randomWeights(pull(smolLM2), folder, "-codebook", codebook) })
}

// quantized returns an EXL3 checkpoint. It is written in place, so that `tacho quantize` resumes after an interruption.
func quantized(repo, bits string) string {
	folder := ".cache/" + path.Base(repo) + "-exl3-" + bits
	if _, err := os.Stat(folder + "/config.json"); err != nil {
		cmd := command(tachoProgram, "quantize", repo, "--bits", bits, "--out", folder)
		wait(cmd)
		printf("Quantizing %s to %s bits took %.0f core-minutes.", repo, bits, (cmd.ProcessState.UserTime() + cmd.ProcessState.SystemTime()).Minutes())
	}
	return folder
}
