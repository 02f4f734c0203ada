//go:build !amd64

package viterbi

import "github.com/tacho/tacho/plugins/internal/cpu/isa"

func stepperFor(isa.Set) stepper { return stepPortably }
