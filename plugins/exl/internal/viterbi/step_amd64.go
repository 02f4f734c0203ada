package viterbi

import "github.com/tacho/tacho/plugins/internal/cpu/isa"

// routines has an assembly routine for each rate.
type routines [len(tunings)]func(next, from *uint16, table *int16, z, near int) float32

func (r *routines) step(c *code, next, from []uint16, z int16) uint16 {
	return uint16(r[c.bits](&next[0], &from[0], &c.table(z)[0], int(z), c.near))
}

func stepperFor(set isa.Set) stepper {
	switch set {
	case isa.Go:
		return stepPortably
	case isa.AVX512:
		return stepsAVX512.step
	}
	return stepsAVX2.step
}
