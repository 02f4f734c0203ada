package main

import (
	"testing"

	"github.com/tacho/tacho/plugins/internal/cpu/asm/asmtest"
)

func TestCommittedAssemblyIsCurrent(t *testing.T) { asmtest.RequireCurrent(t, generate()) }
