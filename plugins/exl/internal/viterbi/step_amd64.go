package viterbi

import "github.com/tacho/tacho/plugins/internal/cpu/isa"

func fastest() stepper {
	if isa.AVX2.Runs() {
		return stepAVX2
	}
	return stepPortably
}

func stepAVX2(c *code, next, from []uint16, z int16) uint16 {
	return uint16(stepsAVX2[c.bits](&next[0], &from[0], &c.levels[0], int(z)))
}
