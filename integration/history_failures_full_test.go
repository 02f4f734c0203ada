//go:build full

package integration

import (
	"fmt"
	"testing"
)

// A real engine quotes schemas, grammars and patterns.
func TestAnEnginesRefusalHoldsNoneOfTheClientsText(t *testing.T) {
	testFailuresHoldNoMarker(t, fmt.Sprintf("%s\ncontext = 512\nchat_template = %q\noptions { threads = 1 }", onEXL3.keys(onEXL3.source(t)), agentTemplate()))
}
