package main

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
)

// slots is a model, and the room that each server of a comparison gets for it.
type slots struct {
	model             string
	parallel, context int
}

// draftingTacho has drafts on, which is the default.
func (s slots) draftingTacho(settings ...string) recipe {
	return tacho(s.model, append([]string{fmt.Sprint("context=", s.context), fmt.Sprint("parallel=", s.parallel)}, settings...)...)
}

// tacho has drafts off, as the peers have unless they are asked for them.
func (s slots) tacho(settings ...string) recipe {
	return s.draftingTacho(slices.Concat(noDrafts, settings)...)
}

// llama returns a llama-server for each set of flags.
func (s slots) llama(flagSets ...string) []recipe { return s.peers(llama, flagSets) }

func (s slots) ik(flagSets ...string) []recipe { return s.peers(ik, flagSets) }

func (s slots) peers(peer func(model, flags string, quiet ...string) recipe, flagSets []string) (all []recipe) {
	for _, flags := range flagSets {
		all = append(all, peer(s.model, fmt.Sprint("-np ", s.parallel, " ", flags), "-c", strconv.Itoa(s.context*s.parallel)))
	}
	return all
}

func (s slots) oneSlot() slots {
	s.parallel = 1
	return s
}

// The flags that came near the best. docs/internals/benchmarks.md names the others that were tried.
var (
	ikFlags       = []string{"-fa on", "-rtr -fa on", "-rtr -fa off"}
	bothAttention = []string{"-fa on", "-fa off"}
)

// comparison is one run of `tacho bench`.
type comparison struct {
	// name is that of the JSON file in resultsDir.
	name      string
	workloads string
	ours      []recipe
	peers     []recipe
}

// restarting starts a fresh server for every run.
func (c comparison) restarting() {
	var flags []string
	for _, r := range slices.Concat(c.ours, available(c.peers...)) {
		// `tacho bench` runs this in a shell, which expands $BENCH_DIR in the variables.
		line := strings.Join(r.env, " ")
		for _, arg := range r.args {
			line += " '" + strings.ReplaceAll(arg, "'", `'\''`) + "'"
		}
		flags = append(flags, "--name", r.name, "--url", r.url, "--start", line)
	}
	c.measure(flags)
}

// together keeps all the servers up, so that each loads its model and computes a long prompt only once.
// Their RAM caches are off, since copying each finished prompt aside costs time and memory.
func (c comparison) together() {
	var servers group
	defer servers.stop()
	var flags []string
	for _, r := range slices.Concat(c.ours, available(c.peers...)) {
		if r.args[0] == tachoProgram {
			r.args = append(r.args, "--set", "cache.ram=0")
		} else {
			r.args = append(r.args, "--cache-ram", "0")
		}
		servers.start(r).warmUp()
		flags = append(flags, "--name", r.name, "--url", r.url)
	}
	c.measure(flags)
	rows := []string{"memory in MB\tresident\tpeak"}
	for _, s := range servers {
		rows = append(rows, fmt.Sprintf("%s\t%.0f\t%.0f", s.name, s.processes().megabytes(resident), s.processes().megabytes(peak)))
	}
	printTable(rows)
}

func (c comparison) file() string {
	return filepath.Join(resultsDir, cmp.Or(c.name, c.workloads)+".json")
}

func (c comparison) measure(servers []string) {
	flags := []string{tachoProgram, "bench", "--json", "--workload", c.workloads, "--runs", strconv.Itoa(runs)}
	if c.peers != nil {
		flags = append(flags, "--drop-below", dropBelow)
	}
	cmd := command(append(flags, servers...)...)
	cmd.Stderr = out
	check(os.WriteFile(c.file(), []byte(output(cmd)+"\n"), 0o644))
}
