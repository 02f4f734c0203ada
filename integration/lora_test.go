package integration

import (
	"encoding/binary"
	"encoding/json"
	"fmt"
	"math"
	"math/rand/v2"
	"net/http"
	"os"
	"path/filepath"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"
)

const peftRank, peftAlpha = 4, 8

// randomPEFT writes an adapter for every matrix of two of the test model's layers into dir. It returns
// a copy of the model with that adapter merged in at a scale.
func randomPEFT(t *testing.T, dir string, seed uint64, rslora bool, scale float64) (merged string) {
	model, err := os.ReadFile(filepath.Join(modelFolder(t), "model.safetensors"))
	require.NoError(t, err)
	dataStart := 8 + binary.LittleEndian.Uint64(model)
	tensors := gjson.ParseBytes(model[8:dataStart]).Map()
	if scale *= peftAlpha / math.Sqrt(peftRank); !rslora {
		scale /= math.Sqrt(peftRank)
	}
	random, header, data := rand.New(rand.NewPCG(seed, 0)), object{}, []byte{}
	factor := func(name string, rows, columns int) []float32 {
		values, start := make([]float32, rows*columns), len(data)
		for i := range values {
			values[i] = 0.2 * float32(random.NormFloat64())
		}
		data, _ = binary.Append(data, binary.LittleEndian, values)
		header["base_model.model."+name] = object{"dtype": "F32", "shape": []int{rows, columns}, "data_offsets": []int{start, len(data)}}
		return values
	}
	for _, layer := range []int{5, 20} {
		for _, matrix := range []string{
			"self_attn.q_proj", "self_attn.k_proj", "self_attn.v_proj", "self_attn.o_proj", "mlp.gate_proj", "mlp.up_proj", "mlp.down_proj",
		} {
			name := fmt.Sprintf("model.layers.%d.%s", layer, matrix)
			tensor := tensors[name+".weight"]
			require.Equal(t, "BF16", tensor.Get("dtype").Str)
			rows, columns := int(tensor.Get("shape.0").Int()), int(tensor.Get("shape.1").Int())
			a, b := factor(name+".lora_A.weight", peftRank, columns), factor(name+".lora_B.weight", rows, peftRank)
			weights := model[dataStart+tensor.Get("data_offsets.0").Uint():]
			for i := range rows * columns {
				weight := math.Float32frombits(uint32(binary.LittleEndian.Uint16(weights[2*i:])) << 16)
				for r := range peftRank {
					weight += float32(scale) * b[i/columns*peftRank+r] * a[r*columns+i%columns]
				}
				binary.LittleEndian.PutUint16(weights[2*i:], uint16((math.Float32bits(weight)+1<<15)>>16))
			}
		}
	}
	index, err := json.Marshal(header)
	require.NoError(t, err)
	writeFile(t, filepath.Join(dir, "adapter_model.safetensors"), string(binary.LittleEndian.AppendUint64(nil, uint64(len(index))))+string(index)+string(data))
	writeFile(t, filepath.Join(dir, "adapter_config.json"),
		fmt.Sprintf(`{"peft_type": "LORA", "r": %d, "lora_alpha": %d, "use_rslora": %t}`, peftRank, peftAlpha, rslora))

	merged = patchedFolder(t, modelFolder(t), "config.json", nil)
	file := filepath.Join(merged, "model.safetensors")
	require.NoError(t, os.Remove(file))
	require.NoError(t, os.WriteFile(file, model, 0o600))
	return merged
}

// The merged weights run on exl, which reads them in transformers' own layout.
func TestPEFTAdaptersMatchMergedWeights(t *testing.T) {
	t.Parallel()
	// Merging rounds the weights to BF16.
	const tolerance = 0.15
	body := object{"prompt": "The ferry left the harbour at dawn with two goats and a crate of jam.", "echo": true, "logprobs": 1, "max_tokens": 0}
	distance := func(a, b apiReply) (worst float64) {
		first, second := a.column(0, "token_logprobs"), b.column(0, "token_logprobs")
		require.True(t, len(first) > 10 && len(first) == len(second), "%s\n%s", a.text, b.text)
		for i := range first {
			worst = max(worst, math.Abs(first[i].Num-second[i].Num))
		}
		return worst
	}
	dir := t.TempDir()
	want := []apiReply{onEXL.shared(t).ok(t, completionsRoute, body)}
	for _, merged := range []string{
		randomPEFT(t, filepath.Join(dir, "plain"), 1, false, 1), randomPEFT(t, filepath.Join(dir, "stabilized"), 2, true, 0.5),
	} {
		reference := onEXL.serveSource(t, merged, "context=64")
		want = append(want, reference.ok(t, completionsRoute, body))
		reference.stop()
	}
	config := writeFile(t, filepath.Join(dir, "tacho.hcl"), fmt.Sprintf(`
		model "smol" {
			source  = "%s:F16"
			context = 64
			options {
				threads  = 1
				adapters = ["plain", "./stabilized"]
			}
		}`, modelFolder(t)))
	s := spawn(t, tacho(t, "serve", "--config", config)).stopWithTest(t).listening(t)
	names := func() string { return s.get(t, "/lora-adapters").last("#.name").Raw }
	require.Equal(t, `["plain","stabilized"]`, names(), "before the load")

	got := make([]apiReply, len(want))
	var all sync.WaitGroup
	for i, lora := range [][]object{nil, {{"id": 0, "scale": 1}}, {{"name": "stabilized", "scale": 0.5}}} {
		all.Go(func() { got[i] = s.post(t, completionsRoute, body.with(object{"lora": lora})) })
	}
	all.Wait()
	for i := range want {
		t.Logf("choice %d: %.3f from its merged weights, %.3f from the next's", i, distance(want[i], got[i]), distance(want[(i+1)%3], got[i]))
		require.Less(t, distance(want[i], got[i]), tolerance)
		require.Greater(t, distance(want[(i+1)%3], got[i]), 10*tolerance)
	}
	require.Equal(t, `["plain","stabilized"]`, names())
	require.Equal(t, http.StatusBadRequest, s.post(t, completionsRoute, body.with(object{"lora": []object{{"id": 0, "scale": 50}}})).status)
}
