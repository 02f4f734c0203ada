package integration

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestTheDefaultCacheLivesInsideTheBudget(t *testing.T) {
	onThese(t, testTheDefaultCache, onGGML, onEXL)
}

func testTheDefaultCache(t *testing.T, on *setup) {
	const budget = 400e6
	// Wide heads make each snapshot about 5 MB, at little computing.
	source := t.TempDir() + "/model"
	randomModel(t, source, object{
		"num_hidden_layers": 2, "hidden_size": 128, "intermediate_size": 128, "num_attention_heads": 16, "num_key_value_heads": 16, "head_dim": 128,
	}, "-plain", "F16")
	s := serveConfig(t, fmt.Sprintf("memory { ram = \"400MB\" }\nmodel \"m\" { %s\ncontext = 512\nkv_tokens = 512\noptions { threads = 1 }\n}\n",
		on.keys(source))+scriptedModels(t.TempDir()).model(t, "other", "200 200", ""))
	ask := func(question int) {
		prompt := fmt.Sprintf("%s\n%d: %s", filler(20), question, filler(4))
		s.ok(t, completionsRoute, object{"model": "m", "prompt": prompt, "max_tokens": 1})
	}
	ask(0)
	engine := s.engines(t)[0]
	alone := memoryOf(t, engine, "VmRSS")
	for question := range 120 {
		ask(question)
	}
	// Memory that the engine has gained since the last measurement has not yet been subtracted from its cache's limit.
	require.Less(t, float64(memoryOf(t, engine, "VmHWM")), 1.1*budget)
	require.Greater(t, memoryOf(t, engine, "VmRSS"), alone+200e6, "the cache uses the room that is free")
	s.until(t, "the engine is within the budget", func() bool { return memoryOf(t, engine, "VmRSS") <= budget })

	s.ok(t, chatRoute, askModel("other", "a"))
	require.Equal(t, "m other", s.loadedModels(t), "the cache gives way, and not the model")
	require.Less(t, float64(memoryOf(t, engine, "VmRSS")), 1.1*budget-200e6)
}
