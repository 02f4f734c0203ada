package viterbi

import "golang.org/x/sys/cpu"

func fastest() stepper {
	if cpu.X86.HasAVX2 {
		return stepAVX2
	}
	return stepPortably
}

func stepAVX2(c *code, next, from []uint16, z int16) uint16 {
	return uint16(stepsAVX2[c.bits](&next[0], &from[0], &c.levels[0], int(z)))
}
