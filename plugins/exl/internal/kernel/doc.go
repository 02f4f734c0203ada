// Package kernel is the arithmetic of a forward pass on a CPU: products with quantized and plain matrices, and
// operations on vectors. Nothing here starts a thread. A [Matrix] implements [matmul.Weights], whose driver spreads a
// product over threads. Start at [Set] and [Set.Pack]. The assembly is written by ./generate.
//
// Every EXL3 rate uses the same shape of kernel. packTiles gives each vector lane an eighth of a tile's ring of bits.
// So all lanes shift alike, the sums come out in column order, and the weights take no more memory than in the file.
//
// On a processor with AVX-512 VBMI, rates of up to 4 bits multiply in 8-bit integers. Weights and inputs are rounded
// the same way for any number of rows, so batching does not change a result. Higher rates stay in 16 bits, since the
// rounding would show. A GPU is compared with [Precise], which does not round to bytes.
//
// Plain weights have their own kernels here too. They are laid out at load, so they prefill faster than package
// matmul's float kernels, which read weights as a file stores them.
package kernel
