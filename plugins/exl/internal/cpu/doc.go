// Package cpu runs a model on the processor, as a [sched.Model]. It follows the model's description from package model,
// so it has no code for any one family.
//
// Start at [Model.Step] and pass.layer. [Layer] runs one layer alone for the quantizer, and [Experts] runs the experts
// that do not fit on a GPU.
//
// The weights and the KV cache are allocated outside Go's heap. The garbage collector paces itself by the live heap, so
// with them inside it, it would leave gigabytes of garbage uncollected.
package cpu
