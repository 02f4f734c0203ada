package main

import (
	"os"
	"path"
	"strings"
)

const (
	smolLM2Small   = "HuggingFaceTB/SmolLM2-135M-Instruct"
	smolLM2Medium  = "HuggingFaceTB/SmolLM2-360M-Instruct"
	graniteTools   = "ibm-granite/granite-4.0-350m"
	graniteExperts = "ibm-granite/granite-3.1-1b-a400m-instruct"

	scripts         = "integration/bench/python/"
	converterPython = ".cache/venv/converter/bin/python"
)

// cached returns the path of a file or folder in .cache, and has write make it if it is missing.
func cached(name string, write func(path string)) string {
	file := ".cache/" + name
	if _, err := os.Stat(file); err != nil {
		partial := file + ".partial"
		check(os.RemoveAll(partial))
		write(partial)
		check(os.Rename(partial, file))
	}
	return file
}

// pull downloads a repository, and returns its folder.
func pull(repo string) string { return output(command(tachoProgram, "pull", repo)) }

// published returns a GGUF file made as its publishers make it: by llama.cpp's converter, with llama.cpp's mix of types.
func published(repo, quant string) string {
	return cached(path.Base(repo)+"-"+quant+".gguf", func(file string) {
		if quant == "F16" {
			convert(pull(repo), file)
		} else {
			execute(peerTools+"llama-quantize", published(repo, "F16"), file, quant)
		}
	})
}

func convert(folder, file string, flags ...string) {
	execute("integration/get-converter.sh")
	execute(append([]string{converterPython, ".cache/converter/convert_hf_to_gguf.py", folder, "--outtype", "f16", "--outfile", file}, flags...)...)
}

// randomQ4KM returns a Q4_K_M file of the safetensors that write puts in a folder. The larger forms are not kept.
func randomQ4KM(name string, write func(folder string), converterFlags ...string) string {
	return cached(name+"-Q4_K_M.gguf", func(file string) {
		folder, f16 := scratch+"/"+name, scratch+"/"+name+".gguf"
		write(folder)
		convert(folder, f16, converterFlags...)
		execute(peerTools+"llama-quantize", f16, file, "Q4_K_M")
		check(os.RemoveAll(folder))
		check(os.Remove(f16))
	})
}

// randomWeights writes a model like the one in the folder shape. By default it is EXL3.
func randomWeights(shape, folder string, flags ...string) {
	execute(append(append([]string{"go", "run", "./plugins/exl/internal/cmd/random-model"}, flags...), shape, folder)...)
}

// hybridWithHead has Qwen3.5-0.8B's shape, random weights, and an MTP head that is never right.
func hybridWithHead() string {
	return randomQ4KM("Qwen3.5-0.8B-random", func(folder string) {
		execute("integration/get-converter.sh")
		execute(converterPython, scripts+"qwen35_random.py", pull(smolLM2Small), folder)
	})
}

// heldOut is prose and code that no calibration has seen.
func heldOut() string { return output(command("integration/bench/heldout.sh")) + "\n" }

// chosen returns the words of a variable, or else of the default.
func chosen(variable, otherwise string) []string {
	if value := strings.Fields(os.Getenv(variable)); len(value) > 0 {
		return value
	}
	return strings.Fields(otherwise)
}
