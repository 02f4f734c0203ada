package main

// With AVX-512, a paired kernel takes two panels through each load of activations, which is up to a tenth quicker.
// It is the usual kernel with every instruction written twice: the second panel has the registers from 16 on, and in
// memory each vector is followed by the second panel's.

import "fmt"

// perPanel is an operand that differs between the panels.
type perPanel func(kernel) string

// String is the operand of a kernel that is not paired.
func (p perPanel) String() string { return p(kernel{}) }

// panels is the number that the kernel computes.
func (k kernel) panels() int {
	if k.paired {
		return 2
	}
	return 1
}

// eachPanel calls body with a kernel for that panel alone.
func (k kernel) eachPanel(body func(kernel)) {
	for panel := range k.panels() {
		one := k
		one.paired, one.panel = false, k.panel+panel
		body(one)
	}
}

// reading is eachPanel for code that reads the columns' blocks. R15 is the way from one panel to the next.
func (k kernel) reading(body func(kernel)) {
	move := func(name string) {
		for _, base := range bases {
			k.Emit("%s R15, %s", name, base)
		}
	}
	k.eachPanel(func(one kernel) {
		if one.panel > k.panel {
			move("ADDQ")
			defer move("SUBQ")
		}
		body(one)
	})
}

// register is the number of one of the panel's vector registers.
func (k kernel) register(i int) int { return i + 16*k.panel }

// vector is the operand for the i-th vector from a base.
func (k kernel) vector(i int, base string) perPanel {
	return func(one kernel) string { return fmt.Sprintf("%d(%s)", (i*k.panels()+one.panel)*k.Bytes(), base) }
}

// vectorBytes is the room that one of those takes.
func (k kernel) vectorBytes() int { return k.panels() * k.Bytes() }

// low names the first 16 bytes of a register.
func low(register int) perPanel {
	return func(one kernel) string { return fmt.Sprint("X", one.register(register)) }
}

// narrow names the low half of a register.
func (k kernel) narrow(register int) perPanel {
	if !k.Wide() {
		return low(register)
	}
	return func(one kernel) string { return fmt.Sprint("Y", one.register(register)) }
}
