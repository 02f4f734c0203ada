// Package bandwidth measures how fast a device reads its memory, and estimates how long a step's reads take at that
// speed. Start at [Device.Speed] and [Meter]. An engine supplies the timing of a GPU: ggml's is in its package gpuread.
//
// A device is measured before the weights load, in memory that the server has set aside for them, and only now and
// then. A busy machine can only lower a measurement, so the best of the last few counts.
package bandwidth
