package main

import "slices"

// This file compares whole requests on fresh servers, which all read the same Q4_0 file.

func servingSingle() {
	// With one slot, unified and split KV are the same.
	s := slots{converted(smolLM2Medium + ":Q4_0"), 1, 2048}
	comparison{workloads: "single", ours: []recipe{s.tacho()}, peers: slices.Concat(s.llama(bothAttention...), s.ik(ikFlags...))}.restarting()
}

func servingMixed() {
	s := slots{converted(smolLM2Medium + ":Q4_0"), 8, 2048}
	peers := slices.Concat(
		s.llama("-no-kvu -fa on", "-no-kvu -fa off", "-kvu -fa on"), s.oneSlot().llama(bothAttention...), s.ik(ikFlags...), s.oneSlot().ik("-rtr -fa off"),
	)
	comparison{workloads: "mixed", ours: []recipe{s.tacho()}, peers: peers}.restarting()
}

func servingSharedPrefix() {
	s := slots{converted(smolLM2Small + ":Q4_0"), 8, 2048}
	peers := slices.Concat(
		s.llama("-no-kvu -fa on"), s.ik("-rtr -fa on"),
		// Each of a peer's slots computes the prefix for itself, so one slot is best.
		s.oneSlot().llama("-sps 0 -fa on", "-sps 0 -fa off", "-fa on"), s.oneSlot().ik(ikFlags...),
	)
	comparison{workloads: "shared-prefix", ours: []recipe{s.tacho()}, peers: peers}.restarting()
}
