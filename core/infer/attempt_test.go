package infer

import (
	"context"
	"encoding/json"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tacho/tacho/core/pool/pooltest"
	"github.com/tacho/tacho/sdk"
	"github.com/tacho/tacho/sdk/requestkey"
)

// refuse has the engine refuse some requests before it admits them.
func (f *fixture) refuse(refusal func(*sdk.Request) error) {
	var engine sdk.Backend
	engine = f.replaceGenerate(func(ctx context.Context, r *sdk.Request, emit func(sdk.Event) error) (sdk.Result, error) {
		if err := refusal(r); err != nil {
			return sdk.Result{}, err
		}
		return engine.Generate(ctx, r, emit)
	})
}

func unsupportedKey(key string) error {
	return &sdk.Error{Kind: sdk.Unsupported, Param: key, Message: "no " + key}
}

// sent gives a request these keys, as if its client had sent them.
func sent(r *Request, keys ...Key) *Request {
	r.Keys = keys
	r.Extra = func(name string) (string, json.RawMessage) {
		if i := slices.IndexFunc(keys, func(k Key) bool { return k.Name == name }); i >= 0 {
			return keys[i].Spelling, keys[i].Value
		}
		return name, nil
	}
	return r
}

func TestTheClientsSamplersOverrideTheDefaults(t *testing.T) {
	serve(t, "defaults {\ntemperature = 0.6\ntop_k = 40\nseed = 3\ntypical_p = 0.5\n}", func(f *fixture) {
		f.answer(completion("a"))
		r := sent(completion("a"), Key{Name: "typical_p", Spelling: "typical", Value: []byte("0.9")})
		r.Sampling = sdk.Sampling{Temperature: sdk.Some(0.0), MinP: sdk.Some(0.1)}
		f.answer(r)

		plain, own := f.engine.Requests()[0], f.engine.Requests()[1]
		require.Equal(f, sdk.Sampling{Temperature: sdk.Some(0.6), TopK: sdk.Some(40), Seed: sdk.Some[uint64](3)}, plain.Sampling)
		require.Equal(f, sdk.Extra{"typical_p": []byte("0.5")}, plain.Extra)
		require.Equal(f, sdk.Sampling{Temperature: sdk.Some(0.0), TopK: sdk.Some(40), MinP: sdk.Some(0.1), Seed: sdk.Some[uint64](3)}, own.Sampling)
		require.Equal(f, sdk.Extra{"typical_p": []byte("0.9")}, own.Extra)
	})
}

func TestAKeyThatTheEngineCannotTakeIsRefusedInTheClientsSpelling(t *testing.T) {
	serve(t, "", func(f *fixture) {
		_, err := f.ask("", sent(completion("a"), Key{Name: "mirostat", Spelling: "mirostat_mode", Value: []byte("2")}))
		require.ErrorContains(f, err, "does not support mirostat_mode")
		_, err = f.ask("", sent(completion("a"), Key{Name: "typical_p", Spelling: "typical", Value: []byte("2")}))
		require.EqualError(f, err, "typical must be at most 1")
		require.Empty(f, f.engine.Requests())

		f.answer(sent(completion("a"), Key{Name: "add_bos_token", Spelling: "add_bos_token", Value: []byte("false"), Template: true}))
		require.Empty(f, f.engine.Requests()[0].Extra, "Tacho has the template, and applies that key itself")
	})
}

func TestAProxysActiveKeysAreThoseThatItGets(t *testing.T) {
	serve(t, "", func(f *fixture) {
		f.engine.AnyParams, f.engine.Info.Abilities.Constraints = true, true
		r := sent(completion("a"),
			Key{Name: "mirostat", Spelling: "mirostat_mode", Value: []byte("2")}, Key{Name: "stop_token_ids", Spelling: "stop_token_ids", Value: []byte("[1]")})
		r.Unknown = sdk.Extra{"mirostat_tau": []byte("5"), "Priority": []byte("-9")}
		f.answer(r)
		require.Equal(f, map[string]string{"mirostat": "mirostat_mode", "stop_token_ids": "stop_token_ids"}, f.engine.Requests()[0].Active)

		// A stop token would end the reply before it meets its format.
		r.Format = sdk.Constraint{Kind: sdk.Regex, Source: ".*"}
		f.answer(r)
		require.Equal(f, map[string]string{"mirostat": "mirostat_mode"}, f.engine.Requests()[1].Active)
		require.Equal(f, sdk.Extra{"mirostat_mode": []byte("2"), "mirostat_tau": []byte("5")}, f.engine.Requests()[1].Extra)
	})
}

func TestARefusedDefaultIsLeftOutAndARefusedChoiceOfTheClientIsNot(t *testing.T) {
	for _, sampler := range requestkey.Samplers {
		serve(t, "defaults {\n"+sampler.Name()+" = 1\ntypical_p = 0.5\n}", func(f *fixture) {
			spelling := sampler.Spellings[len(sampler.Spellings)-1]
			f.refuse(func(r *sdk.Request) error {
				if sampler.Get(&r.Sampling).IsSet() {
					return unsupportedKey(spelling)
				} else if r.Extra["typical_p"] != nil {
					return unsupportedKey("typical_p")
				}
				return nil
			})
			r := completion("a")
			r.N = 3
			require.Len(f, f.answer(r).Choices, 3)
			require.Equal(f, 2, strings.Count(f.logged(), "a default is left out"), "the log has each key once")
			require.Equal(f, 9, f.onlyRecord().Completion)

			sampler.Set(&r.Sampling, sdk.Some(1.0))
			_, err := f.ask("", r)
			require.EqualError(f, err, "no "+spelling)
		})
	}
}

func TestAPreferredStrictFormatFallsBackToALenientOne(t *testing.T) {
	serve(t, "", func(f *fixture) {
		f.engine.Info.Abilities.Constraints = true
		var tried []bool
		f.refuse(func(r *sdk.Request) error {
			if tried = append(tried, r.Constraint.Strict); r.Constraint.Strict {
				return unsupportedKey(sdk.ParamConstraint)
			}
			return nil
		})
		r := completion("a")
		r.Format, r.FormatKey, r.PrefersStrict = sdk.Constraint{Kind: sdk.JSONSchema, Source: "{}"}, "format", true
		f.answer(r)
		require.Equal(f, []bool{true, false}, tried)

		r.Format.Strict, r.PrefersStrict = true, false
		_, err := f.ask("", r)
		require.Equal(f, "format", sdk.AsError(err).Param)
	})
}

func TestAChatThatIsTooLongLosesItsOldestTurnsIfItMay(t *testing.T) {
	serve(t, "defaults { system = \"Be brief.\" }", func(f *fixture) {
		f.engine.Info.Context, f.engine.Info.Abilities.Tokenizer = 300, false
		r := conversation("first "+strings.Repeat("x", 400), "OK", "second", "OK", "third")
		_, err := f.ask("", r)
		require.Equal(f, sdk.ContextLength, sdk.AsError(err).Kind)

		r.DropsTurns = true
		reply := f.answer(r)
		requests := f.engine.Requests()
		require.Len(f, requests, 3)
		require.Regexp(f, `^<\|im_start\|>system\nBe brief\.<\|im_end\|>\n<\|im_start\|>user\nsecond`, requests[2].Prompt.Text())
		require.Len(f, f.allRecords(), 2, "the attempts of a request share its record")
		require.Equal(f, []int{2, 3}, []int{reply.Figures.Dropped, reply.Figures.Completion})
		require.Less(f, reply.Figures.Prompt, 300)
	})
}

func TestAToolsRefusedImageIsReplacedOnlyBeforeTheReplyBegins(t *testing.T) {
	serve(t, "", func(f *fixture) {
		f.engine.Info.Abilities = sdk.Abilities{Chat: true, Images: true}
		r := conversation("Look", "")
		r.Chat.Messages[1].Calls = []sdk.Call{{ID: "1", Name: "screenshot", Arguments: "{}"}}
		r.Chat.Messages = append(r.Chat.Messages, sdk.Message{Role: "tool", CallID: "1", Content: []sdk.Part{{Image: []byte("damaged")}}})
		broken := sdk.Errorf(sdk.Invalid, "the image cannot be decoded")

		f.engine.Reply(pooltest.Text("It"), pooltest.Fail(broken))
		_, err := f.ask("", r)
		require.EqualError(f, err, broken.Message)
		require.Len(f, f.engine.Requests(), 1)

		f.engine.Reply(pooltest.Text("I cannot see it."))
		f.refuse(func(r *sdk.Request) error {
			if slices.ContainsFunc(r.Chat.Messages, hasImage) {
				return broken
			}
			return nil
		})
		f.answer(r)
		requests := f.engine.Requests()
		require.Equal(f, []sdk.Part{{Text: ImageNote}}, requests[len(requests)-1].Chat.Messages[2].Content)
	})
}
