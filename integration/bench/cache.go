package main

import "slices"

// This file compares the prompt caches. The peers' RAM caches are on, which is their default.

func cacheSlots(parallel, context int) slots {
	return slots{converted(smolLM2Small + ":Q4_0"), parallel, context}
}

func cacheAgents() {
	s := cacheSlots(8, 2560)
	peers := slices.Concat(
		s.llama("-no-kvu -fa on"), s.ik("-rtr -fa on"),
		// Each of a peer's slots computes the prefix for itself, so one slot is best. With -sps 0 it swaps whole chats through its RAM cache.
		s.oneSlot().llama("-sps 0 -fa off"), s.oneSlot().ik(append(ikFlags, "-rtr -sps 0 -fa on")...),
	)
	comparison{workloads: "agents", ours: []recipe{s.tacho()}, peers: peers}.restarting()
}

func cacheResume() {
	s := cacheSlots(1, 4352)
	ours := s.tacho("cache.disk=10GB")
	// Each run has a data folder of its own, so that the disk cache starts empty. Only the runtime comes from the usual one.
	ours.env = []string{`ln -sfn "$TACHO_DATA_DIR/plugins" "$BENCH_DIR/plugins" && TACHO_DATA_DIR="$BENCH_DIR"`}
	comparison{workloads: "resume", ours: []recipe{ours}, peers: slices.Concat(s.llama("-fa on"), s.ik("-fa on", "-rtr -fa on"))}.restarting()
}

func cacheLongPrompt() {
	s := cacheSlots(5, 4352)
	// Small batches shorten the streams' pauses, and large ones the prompt's wait.
	peers := slices.Concat(s.llama("-kvu -fa on -b 64 -ub 64"), s.ik("-rtr -fa on -b 64 -ub 64", "-fa on"))
	comparison{workloads: "long-prompt", ours: []recipe{s.tacho()}, peers: peers}.restarting()
}

// cacheIdleChats compares Tacho with itself. The KV cache has room for all the chats.
func cacheIdleChats() {
	comparison{workloads: "idle-chats", ours: []recipe{cacheSlots(8, 2048).tacho()}}.restarting()
}

// cachePlot draws the manual's picture from the last results of the four above.
func cachePlot() { execute(plottingPython(), scripts+"plot_cache.py") }

func plottingPython() string {
	const venv = ".cache/venv/plots"
	execute("python3", "-m", "venv", venv)
	execute(venv+"/bin/python", "-m", "pip", "install", "--quiet", "--requirement", scripts+"requirements.txt")
	return venv + "/bin/python"
}
