//go:build full

package integration

import "testing"

// These are not parallel, as converting and running 3 billion weights needs the machine.
func TestRepliesOfSmolLM3(t *testing.T) {
	for _, c := range readReplyCases(t) {
		if c.Model == "smollm3" {
			t.Run(c.ID, c.run)
		}
	}
}

func TestSmolLM3ToolLoops(t *testing.T) { testTrainedToolLoops(t, onSmolLM3) }
