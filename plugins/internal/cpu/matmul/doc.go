// Package matmul multiplies rows of activations by matrices of weights on the CPU, for both engines. Start at
// [Driver.Multiply], which cuts the work into tasks for a team of threads. [Weights] do the arithmetic, and a [Matrix]
// is weights as a GGUF file stores them. Each GGUF type has a file here, and ./generate writes the assembly.
//
// Each type has one format of activations and one order of summation: a product sums each block in integers, and then
// the blocks in order. So a row's result has the same bits in any batch, on any number of threads and with any
// instruction set. plain.go defines those bits, and a new kernel must give them.
//
// GGUF weights are never repacked. A vector lane is a column, and a block is transposed in registers once for all the
// rows of a tile. So the weights stay mapped and shared, and a GPU can still borrow the CPU's experts for a prompt.
//
// A product of one row is bound by memory bandwidth, so its kernels read in the pattern that suits the processor:
// AVX2's in eight streams, tuned on Zen 3, and AVX-512's in one, tuned on Zen 5 (single.go).
package matmul
