package testmodel

import (
	"regexp"
	"testing"
)

func mustArchitecture(t testing.TB, name string) *builder {
	t.Helper()
	b, err := architecture(name)
	requireGenerator(t, err)
	return b
}

// WindowedHybrid writes an LFM2 whose attention has a window of [ArchitectureWindow], or skips the test.
func WindowedHybrid(t testing.TB) string {
	t.Helper()
	b := mustArchitecture(t, "lfm2-dense")
	b.set(map[string]int{"attention.sliding_window": ArchitectureWindow})
	return b.write(t)
}

// Qwen35AddOns writes an adapter and a projector for the [Architecture] qwen35-dense, or skips the test.
func Qwen35AddOns(t testing.TB) (adapter, projector string) {
	t.Helper()
	text := mustArchitecture(t, "qwen35-dense")
	for name := range text.values {
		if !regexp.MustCompile(`ffn_(up|down)\.weight`).MatchString(name) {
			text.without(name)
		}
	}
	return adapterFor(text, 0).write(t), QwenProjector(t, text.size("embedding_length"))
}
