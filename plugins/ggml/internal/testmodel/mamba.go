package testmodel

import (
	"fmt"
	"testing"
)

// Mamba writes a tiny random Mamba whose state remembers hundreds of tokens.
func Mamba(t testing.TB) string {
	t.Helper()
	const layers, inner, conv, state, rank = 2, 2 * width, 4, 16, 4
	b := newBuilder("mamba", layers)
	b.set(map[string]int{
		"feed_forward_length":  0,
		"attention.head_count": 0,
		"ssm.conv_kernel":      conv,
		"ssm.inner_size":       inner,
		"ssm.state_size":       state,
		"ssm.time_step_rank":   rank,
	})
	for i := range layers {
		name := func(part string) string { return fmt.Sprintf("blk.%d.%s", i, part) }
		b.fill(name("attn_norm.weight"), 1, width)
		b.matrix(name("ssm_in.weight"), 2*inner, width)
		b.matrix(name("ssm_conv1d.weight"), inner, conv)
		b.fill(name("ssm_conv1d.bias"), 0, inner)
		b.matrix(name("ssm_x.weight"), rank+2*state, inner)
		b.matrix(name("ssm_dt.weight"), inner, rank)
		b.fill(name("ssm_dt.bias"), -1, inner)
		// A is the rate of forgetting. Near zero, early tokens still move the last logits.
		b.add(name("ssm_a"), func() float64 { return -0.02 * b.rng.Float64() }, inner, state)
		b.fill(name("ssm_d"), 1, inner)
		b.matrix(name("ssm_out.weight"), width, inner)
	}
	return b.write(t)
}
