package main

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// pipeline staggers the instructions of a loop's rounds, so that each finds its inputs ready. A processor reorders too
// few to hide a chain of eight, which leaves its vector units partly idle.
//
// Its lines name vectors v1, v2 and so on, and masks m1, m2. Each has a register from its first mention to its last.
type pipeline struct {
	lines []stagedLine
	round int
	names int
}

type stagedLine struct {
	text         string
	round, stage int
}

func (p *pipeline) name(kind string) string {
	p.names++
	return fmt.Sprint(kind, p.names)
}

// add takes lines whose inputs come from that stage or an earlier one.
func (p *pipeline) add(stage int, lines string, args ...any) {
	for line := range strings.Lines(strings.TrimSpace(fmt.Sprintf(lines, args...))) {
		p.lines = append(p.lines, stagedLine{strings.TrimSpace(line), p.round, stage})
	}
}

// compute adds an instruction that lacks its destination, and returns a new vector for that.
func (p *pipeline) compute(stage int, instruction string, args ...any) string {
	result := p.name("v")
	p.add(stage, "%s, %s", fmt.Sprintf(instruction, args...), result)
	return result
}

var virtualRegister = regexp.MustCompile(`\b[vm]\d+\b`)

// schedule staggers the stages as far as those vector registers allow. It leaves K1 and K2 alone.
func (p *pipeline) schedule(vectors []string) string {
	for eighths := 8; eighths >= 0; eighths-- {
		lag := func(l stagedLine) int { return l.stage * eighths / 8 }
		lines := slices.Clone(p.lines)
		slices.SortStableFunc(lines, func(a, b stagedLine) int {
			return cmp.Or(a.round+lag(a)-b.round-lag(b), lag(b)-lag(a), a.stage-b.stage)
		})
		if text, ok := allocate(lines, map[byte][]string{'v': slices.Clone(vectors), 'm': {"K3", "K4", "K5", "K6", "K7"}}); ok {
			return text
		}
	}
	panic("a round alone needs more registers than there are")
}

func allocate(lines []stagedLine, free map[byte][]string) (text string, ok bool) {
	last, held := map[string]int{}, map[string]string{}
	for i, line := range lines {
		for _, name := range virtualRegister.FindAllString(line.text, -1) {
			last[name] = i
		}
	}
	var out strings.Builder
	for i, line := range lines {
		// The destination comes last, so it can take the register of an input that ends here.
		for _, name := range virtualRegister.FindAllString(line.text, -1) {
			kind := name[0]
			if held[name] == "" {
				if len(free[kind]) == 0 {
					return "", false
				}
				held[name], free[kind] = free[kind][0], free[kind][1:]
			}
			if last[name] == i {
				free[kind], last[name] = append(free[kind], held[name]), -1
			}
		}
		out.WriteString(virtualRegister.ReplaceAllStringFunc(line.text, func(name string) string { return held[name] }) + "\n")
	}
	return out.String(), true
}
