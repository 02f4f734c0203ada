package viterbi

import "golang.org/x/sys/cpu"

func fastest() stepper {
	if cpu.X86.HasAVX2 && cpu.X86.HasPOPCNT {
		return stepAVX2
	}
	return stepPortably
}

// setBits lists, for each byte, twice the places of its set bits.
var setBits = func() (lists [256][8]uint16) {
	for mask := range lists {
		list := lists[mask][:0]
		for bit := range uint16(8) {
			if mask>>bit&1 != 0 {
				list = append(list, 2*bit)
			}
		}
	}
	return lists
}()

func stepAVX2(c *code, next, from []uint16, z int16, limit uint16, work *workspace) uint16 {
	stepsAVX2[c.bits](&next[0], &from[0], &c.levels[0], int(z), int(limit), &setBits[0][0], &work.groups[0], &work.least)
	return work.least
}
