package kvcache

import "github.com/tacho/tacho/plugins/internal/kvcache/prefix"

const (
	GenerationPrompt = generationPrompt
	TrimStep         = trimStep
	WriteDelayIdle   = writeDelayIdle
)

func (c *Cache) Store() *prefix.Store { return c.store }

// SetCosts takes the seconds for computing a token, and for restoring a byte.
func (c *Cache) SetCosts(token, restored float64) {
	c.prefill.seconds, c.restoring.seconds = token, restored
}

// Sequences is what the cache believes the model to hold.
func (c *Cache) Sequences() (all [][]int32) {
	for _, s := range c.slots {
		all = append(all, s.Tokens)
	}
	return all
}
