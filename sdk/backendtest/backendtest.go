// Package backendtest checks that an engine keeps the contract of package sdk. It drives the engine in a process of its
// own, as Tacho does.
//
// [Test] is the one call for an engine in Go. [Run] takes a program in any language, and "tacho plugin test" calls it.
//
// No check needs a clever model or a fast machine. Greedy text can differ between runs, and machines stall. So a check
// fails only on a result that cannot be right, or on a doubtful one that recurs. One that cannot tell is skipped, and
// says why.
package backendtest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/tacho/tacho/sdk"
)

// DefaultTimeout is the default of [Config.Timeout].
const DefaultTimeout = 3 * time.Minute

// Config says how to test an engine. The zero value suits one that needs no source and no options.
type Config struct {
	// Model is what the engine opens. The end of the context is checked only if that is 1,024 tokens or fewer.
	Model sdk.ModelSpec
	// Dir is the engine's private folder. The default is a temporary one.
	Dir string
	// Env holds KEY=VALUE pairs to add to the engine's environment.
	Env []string
	// Skip names the checks to leave out, such as "cache-scopes" for a proxy whose server has one cache for all.
	Skip []string
	// Timeout bounds each check, the load among them.
	Timeout time.Duration
}

// Status is how a check ended.
type Status string

// The statuses.
const (
	Pass Status = "PASS"
	Fail Status = "FAIL"
	Skip Status = "SKIP"
)

// Outcome is the end of one check.
type Outcome struct {
	Check  string
	Status Status
	// Detail says what to fix, or why the check was skipped.
	Detail string
}

type check struct {
	name   string
	run    func(*session, context.Context) error
	traits int
}

// The traits of a check.
const (
	// generates marks a check that needs a model that writes text.
	generates = 1 << iota
	// ability marks a check of an ability that an engine declares.
	ability
)

// checks run in this order. Each needs a broken engine in faults_test.go that fails it and no other.
var checks = []check{
	{"open", (*session).checkOpen, 0},
	{"description", (*session).checkDescription, 0},
	{"generate", (*session).checkGenerate, 0},
	{"max-tokens", (*session).checkMaxTokens, generates},
	{"context", (*session).checkContext, generates},
	{"stops", (*session).checkStops, generates},
	{"cancellation", (*session).checkCancellation, generates},
	{"concurrency", (*session).checkConcurrency, generates},
	{"cache-scopes", (*session).checkCacheScopes, generates},
	{"errors", (*session).checkErrors, 0},
	{"tokenizer", (*session).checkTokenizer, ability},
	{"token-prompts", (*session).checkTokenPrompts, generates | ability},
	{"logprobs", (*session).checkLogprobs, generates | ability},
	{"logit-bias", (*session).checkLogitBias, generates | ability},
	{"ignore-eos", (*session).checkIgnoreEOS, generates | ability},
	{"constraints", (*session).checkConstraints, generates | ability},
	{"call-constraints", (*session).checkCallConstraints, generates | ability},
	{"images", (*session).checkImages, generates | ability},
	{"adapters", (*session).checkAdapters, generates | ability},
	{"scorer", (*session).checkScorer, generates | ability},
	{"embedder", (*session).checkEmbedder, ability},
	{"reranker", (*session).checkReranker, ability},
	{"stats", (*session).checkStats, ability},
	{"fair-share", (*session).checkFairShare, generates | ability},
	// These four read every reply that the checks above were given.
	{"events", (*session).checkEvents, generates},
	{"counts", (*session).checkCounts, generates},
	{"durations", (*session).checkDurations, generates},
	{"waits", (*session).checkWaits, generates},
	{"close", (*session).checkClose, 0},
	{"exit-with-host", (*session).checkExit, 0},
}

// Run starts an engine, given as its program and arguments, and reports each check's outcome as it comes.
// The error is non-nil if any failed. Once the engine has hung or crashed, the remaining checks are skipped.
func Run(ctx context.Context, command []string, c Config, report func(Outcome)) error {
	if err := checkNames(c.Skip); err != nil {
		return err
	}
	if c.Dir == "" {
		dir, err := os.MkdirTemp("", "backendtest-")
		if err != nil {
			return err
		}
		defer os.RemoveAll(dir)
		c.Dir = dir
	}
	c.Timeout = cmp.Or(c.Timeout, DefaultTimeout)
	s := newSession(command, c)
	defer s.kill()
	var failed []string
	for _, check := range checks {
		outcome := Outcome{Check: check.name, Status: Pass}
		err := s.run(ctx, check)
		if ctx.Err() != nil {
			return ctx.Err()
		}
		if reason, ok := errors.AsType[skip](err); ok {
			outcome.Status, outcome.Detail = Skip, string(reason)
		} else if err != nil {
			outcome.Status, outcome.Detail = Fail, err.Error()
			failed = append(failed, check.name)
		}
		report(outcome)
	}
	if len(failed) > 0 {
		return fmt.Errorf("the engine failed: %s", strings.Join(failed, ", "))
	}
	return nil
}

func checkNames(skipped []string) error {
	var names []string
	for _, c := range checks[1:] { // Nothing runs without the first.
		names = append(names, c.name)
	}
	for _, name := range skipped {
		if !slices.Contains(names, name) {
			return fmt.Errorf("there is no check %q to skip. Choose from: %s", name, strings.Join(names, ", "))
		}
	}
	return nil
}

// skip is why a check does not apply, or cannot tell.
type skip string

func (s skip) Error() string { return string(s) }

const notDeclared = skip("the model does not have this ability")
