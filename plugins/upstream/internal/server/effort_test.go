package server

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tacho/tacho/sdk"
)

func TestARefusedEffortGoesToTheNearestListed(t *testing.T) {
	for effort, want := range map[string]string{"none": "low", "minimal": "low", "high": "xhigh", "max": "xhigh"} {
		refusal := saying("Unexpected reasoning effort " + effort + ". Supported types are xhigh (default), medium, and low.")
		m := ready(t, vLLM, refusal, refusal, events(finished))
		require.NoError(t, m.ask(t, sdk.Request{Chat: &sdk.Chat{Effort: effort, Messages: []sdk.Message{says("user", "a")}}}).err)
		require.Equal(t, want, m.bodies[1].Get("reasoning_effort").Str)
		require.Equal(t, effort != "none", m.bodies[1].Get("chat_template_kwargs.enable_thinking").Bool())
		require.False(t, m.bodies[2].Get("reasoning_effort").Exists(), "after a second refusal it is left out")
	}
}
