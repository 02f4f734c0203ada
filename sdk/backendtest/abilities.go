package backendtest

import (
	"bytes"
	"context"
	"crypto/rand"
	"fmt"
	"image"
	"image/png"
	"strings"

	"github.com/tacho/tacho/sdk"
)

// checkConstraints uses languages of one text, which no model would write unforced.
func (s *session) checkConstraints(ctx context.Context) error {
	if !s.info.Abilities.Constraints {
		return notDeclared
	}
	enforced := false
	for _, c := range []struct {
		kind                 sdk.ConstraintKind
		source, broken, want string
	}{
		{sdk.JSONSchema, `{"type":"object","properties":{"q":{"enum":["zx"]}},"required":["q"],"additionalProperties":false}`, "", `{"q":"zx"}`},
		{sdk.Regex, `qz{2}x`, `qz(`, "qzzx"},
		{sdk.GBNF, `root ::= "qx" "z"`, `root ::= ("q"`, "qxz"},
	} {
		request := s.request(openings[0], 24)
		request.Constraint = sdk.Constraint{Kind: c.kind, Source: c.source}
		r, err := s.generate(ctx, request)
		if is(err, sdk.Unsupported) {
			continue // A proxy has only the kinds that its server has.
		} else if err != nil {
			return err
		}
		// JSON may have any amount of white space.
		if text := strings.Join(strings.Fields(r.text), ""); text != c.want && (r.Finish.Reason == sdk.FinishEOS || !strings.HasPrefix(c.want, text)) {
			return fmt.Errorf("%v does not meet the constraint %s", r, c.source)
		}
		if enforced = true; c.broken != "" {
			request = s.request(openings[0], 1)
			request.Constraint = sdk.Constraint{Kind: c.kind, Source: c.broken}
			_, err := s.generate(ctx, request)
			if err := refused("the broken constraint "+c.broken, err, sdk.Invalid); err != nil {
				return err
			}
		}
	}
	if !enforced {
		return sdk.Errorf(sdk.Unsupported, "the ability is declared, but every kind of constraint is Unsupported")
	}
	return nil
}

// checkCallConstraints leaves triggers alone, since no model is sure to write one.
func (s *session) checkCallConstraints(ctx context.Context) error {
	if !s.info.Abilities.CallConstraints {
		return notDeclared
	}
	request := s.request(openings[0], 24)
	request.Constraint, request.Stop = sdk.Constraint{Kind: sdk.GBNF, Source: `root ::= "qx" "z"`}, []string{"x"}
	r, err := s.generate(ctx, request)
	if err == nil && r.Finish.Reason == sdk.FinishStop {
		return fmt.Errorf("%v ended at a stop string inside its constraint's language. Use Generation.AddPlaced", r)
	}
	return err
}

func (s *session) checkImages(ctx context.Context) error {
	if !s.info.Abilities.Images {
		return notDeclared
	}
	var picture bytes.Buffer
	if err := png.Encode(&picture, image.NewGray(image.Rect(0, 0, 64, 64))); err != nil {
		return err
	}
	ask := func(images ...sdk.Part) (*reply, error) {
		request := s.request("Describe this.", 1)
		if request.Chat != nil {
			message := &request.Chat.Messages[0]
			message.Content = append(message.Content, images...)
		} else {
			request.Prompt = append(request.Prompt, images...)
		}
		return s.generate(ctx, request)
	}
	without, err := ask()
	if err != nil {
		return err
	}
	with, err := ask(sdk.Part{Image: picture.Bytes()})
	if is(err, sdk.ContextLength) {
		return skip("an image does not fit in the context")
	} else if err != nil {
		return err
	}
	if with.Usage.Known() && with.Usage.Prompt <= without.Usage.Prompt {
		return fmt.Errorf("a prompt has %d tokens with an image, and %d without. The image seems to be dropped", with.Usage.Prompt, without.Usage.Prompt)
	}
	_, err = ask(sdk.Part{Image: picture.Bytes()[:20]})
	return refused("a broken image", err, sdk.Invalid)
}

func (s *session) checkAdapters(ctx context.Context) error {
	if len(s.info.Adapters) == 0 {
		return notDeclared
	}
	base := s.request(longText, 1)
	base.CacheScope = rand.Text()
	if _, err := s.generate(ctx, base); err != nil {
		return err
	}
	adapted := *base
	adapted.Adapters = []sdk.Adapter{{ID: 0, Scale: 1}}
	r, err := s.generate(ctx, &adapted)
	if cached := r.Usage.Cached.Or(0); err == nil && cached > 0 {
		return fmt.Errorf("a request with an adapter reused %d tokens of the base model's. Make the adapters part of the cache's key", cached)
	}
	return err
}

func (s *session) checkStats(ctx context.Context) error {
	if !s.info.Abilities.Stats {
		return notDeclared
	}
	stats, err := s.backend.(sdk.StatsReporter).Stats(ctx)
	if err != nil {
		return fmt.Errorf("in Stats: %w", err)
	}
	if stats.KVUsed < 0 || stats.KVUsed > stats.KVCapacity {
		return fmt.Errorf("a cache of %d tokens cannot hold %d", stats.KVCapacity, stats.KVUsed)
	}
	return nil
}
