package engine

import (
	"errors"
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/hashicorp/go-hclog"
	"github.com/stretchr/testify/require"

	"github.com/tacho/tacho/plugins/exl/internal/cuda/cudatest"
	"github.com/tacho/tacho/plugins/exl/internal/testmodel"
	"github.com/tacho/tacho/plugins/internal/exacttest"
	"github.com/tacho/tacho/plugins/internal/format/hf"
	"github.com/tacho/tacho/plugins/internal/model"
	"github.com/tacho/tacho/plugins/internal/native"
	"github.com/tacho/tacho/plugins/internal/reference"
	"github.com/tacho/tacho/sdk"
)

func hybrid(t *testing.T, keys string, o testmodel.Options) string {
	return tinyModel(t, "Qwen3_5", deltaNet+`"model_type": "qwen3_5_text", "hidden_size": 128, "intermediate_size": 128, "head_dim": 32`+keys, o)
}

const withMTP = `, "mtp_num_hidden_layers": 1`

func captureLog(t *testing.T) *strings.Builder {
	log := &strings.Builder{}
	before := hclog.SetDefault(hclog.New(&hclog.LoggerOptions{Output: log}))
	t.Cleanup(func() { hclog.SetDefault(before) })
	return log
}

func reply(t *testing.T, b sdk.Backend) (text string) {
	r := &sdk.Request{Prompt: sdk.Prompt{{Tokens: []int32{3, 4, 5, 6, 7, 8}}}, MaxTokens: sdk.Some(12), Sampling: sdk.Sampling{Temperature: sdk.Some(0.0)}}
	_, err := b.Generate(t.Context(), r, func(e sdk.Event) error {
		if delta, ok := e.(sdk.Delta); ok {
			text += string(delta.Bytes)
		}
		return nil
	})
	require.NoError(t, err)
	require.NotEmpty(t, text)
	return text
}

func TestTheConfigChoosesTheMTPHead(t *testing.T) {
	source := sdk.Source{Path: hybrid(t, withMTP, testmodel.FourBits())}
	ram := map[string]int64{}
	for name, c := range map[string]struct {
		draft sdk.Draft
		used  bool
	}{
		"default": {sdk.Draft{}, true}, "asked": {sdk.Draft{MTP: true}, true}, "alone": {sdk.Draft{NoNGram: true}, true},
		"off": {sdk.Draft{NoMTP: true}, false}, "a draft model": {sdk.Draft{Source: source}, false},
	} {
		spec := sdk.ModelSpec{Source: source, Draft: c.draft, KVTokens: 2048}
		p, b, m := opened(t, spec)
		require.Equal(t, c.used, m.(runnable).Drafter() != nil, name)
		require.True(t, b.Info().Abilities.Draft, name)
		if ram[name] = b.Info().RAM.Or(0); len(p.sources) > 1 {
			require.Nil(t, p.sources[1].Model.MTP, "a draft model has no use for its own")
			continue
		}
		info, err := inspect(t.Context(), spec)
		require.NoError(t, err)
		require.Equal(t, b.Info().RAM, info.RAM, name)
	}
	require.Greater(t, ram["default"]-ram["off"], int64(2048*256), "a token takes 256 bytes in the head's layer")

	_, err := prepare(t.Context(), request(t, sdk.ModelSpec{Source: source, Draft: sdk.Draft{MTP: true, Source: source}}), native.Files{})
	require.ErrorContains(t, err, "draft.source takes the place")
	_, err = prepare(t.Context(), request(t, sdk.ModelSpec{Source: sdk.Source{Path: hybrid(t, "", testmodel.Options{})}, Draft: sdk.Draft{MTP: true}}), native.Files{})
	require.ErrorContains(t, err, "has no MTP head")
}

func TestAModelServesWithoutAFaultyMTPHeadUnlessItWasAskedFor(t *testing.T) {
	damaged := func(damage func(map[string]hf.Tensor)) string {
		dir := hybrid(t, withMTP, testmodel.Options{})
		reference.Rewrite(t, dir, damage)
		return dir
	}
	const norm = "mtp.norm.weight"
	for cause, dir := range map[string]string{
		"the weights have no MTP head": damaged(reference.RemoveMTP),
		norm + " is missing":           damaged(func(all map[string]hf.Tensor) { delete(all, norm) }),
		"mtp.fc.weight has shape":      damaged(func(all map[string]hf.Tensor) { all["mtp.fc.weight"] = all[norm] }),
		"only a head of one layer":     hybrid(t, `, "mtp_num_hidden_layers": 2`, testmodel.Options{}),
		"only with the head of a Qwen3.5 hybrid": tinyModel(t, "Glm4Moe", `"model_type": "glm4_moe", "num_nextn_predict_layers": 1,
			"n_routed_experts": 2, "num_experts_per_tok": 1, "moe_intermediate_size": 32, `+smallest, testmodel.Options{}),
	} {
		log, spec := captureLog(t), sdk.ModelSpec{Source: sdk.Source{Path: dir}}
		_, b, m := opened(t, spec)
		require.Nil(t, m.(runnable).Drafter())
		require.Regexp(t, "without the MTP head.*"+cause, log.String())
		reply(t, b)

		spec.Draft.MTP = true
		_, err := prepare(t.Context(), request(t, spec), native.Files{})
		require.ErrorContains(t, err, cause)

		log.Reset()
		spec.Draft = sdk.Draft{NoMTP: true}
		opened(t, spec)
		require.NotContains(t, log.String(), "MTP head")
	}
}

func TestAnMTPHeadOfNaNsChangesNoReply(t *testing.T) {
	cudatest.Driver(t)
	dir := hybrid(t, withMTP, testmodel.Options{})
	reference.Rewrite(t, dir, func(all map[string]hf.Tensor) {
		nans := reference.Tensor(slices.Repeat([]float32{float32(math.NaN())}, 128*256))
		nans.Shape = all["mtp.fc.weight"].Shape
		all["mtp.fc.weight"] = nans
	})
	for _, devices := range [][]string{nil, {"cuda:0"}} {
		var replies []string
		for _, off := range []bool{true, false} {
			_, b, _ := opened(t, sdk.ModelSpec{Source: sdk.Source{Path: dir}, Devices: devices, KVTokens: 64, Draft: sdk.Draft{NoMTP: off}})
			replies = append(replies, reply(t, b))
		}
		require.Equal(t, replies[0], replies[1])
	}
}

func TestAnMTPHeadIsDroppedToKeepTheContext(t *testing.T) {
	whole, short := native.Sizes{Context: 4096, Parallel: 4, KVTokens: 8192}, native.Sizes{Context: 3000, Parallel: 4, KVTokens: 3000}
	fewerTokens, full := native.Sizes{Context: 4096, Parallel: 4, KVTokens: 7000}, errors.New("no room")
	for name, c := range map[string]struct {
		asked      bool
		with       native.Sizes
		err        error
		kept, fail bool
	}{
		"a smaller cache":           {with: fewerTokens, kept: true},
		"a little less context":     {with: native.Sizes{Context: 3500, Parallel: 4}, kept: true},
		"a shorter context":         {with: short},
		"fewer requests":            {with: native.Sizes{Context: 4096, Parallel: 2}},
		"no room":                   {err: full},
		"asked, a shorter context":  {asked: true, with: short, kept: true},
		"asked, and without a room": {asked: true, err: full, fail: true},
	} {
		m := &model.Model{MTP: &model.MTP{}}
		var last native.Sizes
		sizes, err := fitMTP(sdk.Draft{MTP: c.asked}, m, func() (native.Sizes, error) {
			if last = whole; m.MTP == nil {
				return last, nil
			}
			last = c.with
			return last, c.err
		})
		if c.fail {
			require.ErrorIs(t, err, full, name)
			continue
		}
		require.NoError(t, err, name)
		require.Equal(t, last, sizes, name)
		require.Equal(t, []bool{c.kept, c.kept, !c.kept}, []bool{m.MTP != nil, sizes == c.with, m.MTPError != nil}, name)
	}
}

func TestRepliesAreExactWithAnMTPHead(t *testing.T) {
	exacttest.Check(t, exacttest.Subject{Name: "dense-EXL3", Plugin: Plugin(), Model: hybrid(t, withMTP, testmodel.FourBits())})
}
