package backendtest

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/tacho/tacho/sdk"
	"github.com/tacho/tacho/sdk/launch"
)

// session is one run of the suite.
type session struct {
	Config
	command launch.Command
	output  lastOutput

	process *launch.Process
	backend sdk.Backend
	info    sdk.Info
	// halted says why no more checks can run, and noText why those that generate text cannot.
	halted, noText skip

	recording sync.Mutex
	replies   []*reply
}

func newSession(command []string, c Config) *session {
	s := &session{Config: c}
	s.command = launch.Command{Args: command, Env: c.Env, Stderr: &s.output}
	return s
}

// run runs a check under the timeout, and notices a crash.
func (s *session) run(ctx context.Context, c check) error {
	switch {
	case s.halted != "":
		return s.halted
	case slices.Contains(s.Skip, c.name):
		return skip("left out on request")
	case c.traits&generates != 0 && s.noText != "":
		return s.noText
	}
	ctx, cancel := context.WithTimeout(ctx, s.Timeout)
	defer cancel()
	// An engine may ignore that a call was cancelled, but no call outlasts its process.
	if process := s.process; process != nil {
		defer context.AfterFunc(ctx, func() { process.Kill() })()
	}
	err := c.run(s, ctx)
	switch {
	case ctx.Err() != nil:
		s.halted = "the engine hung"
		return fmt.Errorf("the engine had not finished after %v. If it is only slow, raise the timeout%s", s.Timeout, &s.output)
	case err != nil && s.backend == nil:
		s.halted = "the model is not open"
		return fmt.Errorf("%w%s", err, &s.output)
	case err != nil && sdk.AsError(err).Kind == sdk.Crashed:
		s.halted = "the engine crashed"
		return fmt.Errorf("the engine's process ended with %s%s", s.process.Kill(), &s.output)
	case is(err, sdk.Unsupported) && c.traits&ability != 0 && s.info.Abilities.Chat:
		// A proxy declares all that it can pass on, and its server may have less.
		return skip(err.Error())
	}
	return err
}

// open loads the model in a new process, and obeys one [sdk.Relaunch].
func (s *session) open(ctx context.Context) error {
	err := s.launch(ctx)
	if relaunch, ok := errors.AsType[*sdk.Relaunch](err); ok {
		s.command.Env = slices.Clone(s.command.Env)
		for key, value := range relaunch.Env {
			s.command.Env = append(s.command.Env, key+"="+value)
		}
		err = s.launch(ctx)
	}
	return err
}

func (s *session) launch(ctx context.Context) (err error) {
	s.kill()
	if s.process, err = launch.Start(ctx, s.command); err != nil {
		return err
	}
	if _, err := s.process.Plugin.Inspect(ctx, s.Model); err != nil {
		return fmt.Errorf("in Inspect: %w", err)
	}
	request := sdk.OpenRequest{Model: s.Model, Dir: s.Dir}
	if err := s.process.Plugin.Prepare(ctx, request); err != nil {
		return fmt.Errorf("in Prepare: %w", err)
	}
	if s.backend, err = s.process.Plugin.Open(ctx, request); err != nil {
		return fmt.Errorf("in Open: %w", err)
	}
	s.info = s.backend.Info()
	return nil
}

func (s *session) kill() {
	if s.process != nil {
		s.process.Kill()
	}
	s.process, s.backend = nil, nil
}

// lastOutput keeps the end of what the engine prints.
type lastOutput struct {
	mu   sync.Mutex
	text []byte
}

func (o *lastOutput) Write(p []byte) (int, error) {
	const keep = 8 << 10
	o.mu.Lock()
	defer o.mu.Unlock()
	o.text = append(o.text, p...)
	o.text = o.text[max(len(o.text)-keep, 0):]
	return len(p), nil
}

// String follows a message. It leaves out the structured log.
func (o *lastOutput) String() string {
	o.mu.Lock()
	defer o.mu.Unlock()
	lines := slices.DeleteFunc(slices.Collect(bytes.Lines(o.text)), func(line []byte) bool { return bytes.HasPrefix(line, []byte(`{"@`)) })
	if text := bytes.TrimSpace(slices.Concat(lines...)); len(text) > 0 {
		return "\nIts last output:\n" + string(text)
	}
	return ""
}
