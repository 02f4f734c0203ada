package cuda

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tacho/tacho/plugins/exl/internal/cuda/cudatest"
	"github.com/tacho/tacho/plugins/exl/internal/cuda/driver"
	"github.com/tacho/tacho/plugins/exl/internal/testmodel"
	"github.com/tacho/tacho/plugins/internal/sched"
	"github.com/tacho/tacho/sdk"
)

func TestADeviceThatCannotBeUsedSaysWhy(t *testing.T) {
	cudatest.Driver(t)
	_, err := Open(999)
	require.ErrorContains(t, err, "cuda:999: there is no such device")
	for fault, message := range map[string]string{
		"version 11080": "cuda:0: the NVIDIA driver is too old, at CUDA 11.8",
		"capability 75": "cuda:0 (Emulated GPU): the card is too old, at compute capability 7.5",
		"devices 0":     "the NVIDIA driver cannot start: no CUDA-capable device",
	} {
		cudatest.Faults(t, fault)
		_, err := Open(0)
		require.ErrorContains(t, err, message)
		require.Equal(t, sdk.Unsupported, sdk.AsError(err).Kind)
	}
}

func TestAModelThatCannotBeLoadedSaysWhy(t *testing.T) {
	_, err := tryLoad(t, openDevice(t), reference(t, "qwen3-moe").Write(t))
	require.ErrorContains(t, err, "mixture of experts")
	_, err = tryLoad(t, openDevice(t), testmodel.Temp(t, changed(t, "llama", `"head_dim": 10`), testmodel.Options{}))
	require.ErrorContains(t, err, "head_dim is 10")

	dir := testmodel.Temp(t, changed(t, "llama", `"vocab_size": 10000`), testmodel.Options{})
	for fault, message := range map[string]string{
		"memory 1100000":  `out of memory: the weights need 3 MB, and 1 MB are free`,
		"memory 4500000":  `out of memory: \d+ MB more are needed beside the \d+ MB loaded, and \d+ MB are free`,
		"miscalculates 1": `disagrees with the CPU about model.layers.0.self_attn.q_proj`,
	} {
		t.Run(fault, func(t *testing.T) {
			cudatest.Faults(t, fault)
			_, err := tryLoad(t, openDevice(t), dir)
			require.Regexp(t, message, err)
		})
	}
}

// These faults leave the products right.
func TestTheCheckSeesEveryPartOfAStep(t *testing.T) {
	dir := tinyModel(t)
	m, layer := load(t, dir, 32), "model.layers.0."
	_, stored := openWeights(t, dir)
	for norm, message := range map[string]string{layer + "self_attn.k_norm.weight": "the first layer's prefill", m.FinalNorm.Name: "the logits"} {
		right := m.norms[norm]
		m.norms[norm] = m.norms[layer+"input_layernorm.weight"]
		require.ErrorContains(t, m.check(t.Context(), stored, cpuConfig()), "disagrees with the CPU about "+message)
		m.norms[norm] = right
	}
}

func TestFaultsWhileServing(t *testing.T) {
	m, next := load(t, tinyModel(t), 64), []sched.Span{{Tokens: []int32{1}, Rows: 1}}
	step(t, m, sched.Span{Tokens: []int32{1, 2}, Rows: 2})
	require.Len(t, m.graphs, 1)
	cudatest.Faults(t, "memory 1")
	_, err := m.Step(next)
	require.Empty(t, m.graphs, "the next step needs their memory")
	require.ErrorContains(t, err, "out of memory while preparing a graph")
	require.NotErrorIs(t, err, sched.ErrDeviceLost)

	cudatest.Faults(t, "")
	m.Truncate(0, 0)
	rows, err := m.Step(next)
	require.NoError(t, err)

	cudatest.Faults(t, "lost 1")
	_, err = rows[0].Fetch()
	require.ErrorIs(t, err, sched.ErrDeviceLost)
	cudatest.Faults(t, "")
	_, err = m.Step(next)
	require.ErrorIs(t, err, sched.ErrDeviceLost)
	require.ErrorContains(t, err, "CUDA_ERROR_ILLEGAL_ADDRESS")
}

func TestClosingADeviceFreesItsMemory(t *testing.T) {
	cudatest.Faults(t, "") // Others may be using a real one.
	keeper := openDevice(t)
	before, _, _ := keeper.Memory()
	t.Run("loaded", func(t *testing.T) {
		m := load(t, tinyModel(t), 64)
		free, _ := m.VRAM()
		require.Equal(t, before-free, m.device.Allocated())
	})
	after, _, _ := keeper.Memory()
	require.Equal(t, before, after)
}

func TestMemoryIsMeasuredWhileTheDeviceIsBusy(t *testing.T) {
	cudatest.Driver(t)
	device, err := Open(0)
	require.NoError(t, err)
	totals := make(chan int64, 1)
	require.NoError(t, device.Do(func() {
		device.Destroy(device.Capture(func() {
			go func() {
				_, total, _ := device.Memory()
				totals <- total
			}()
			select {
			case total := <-totals:
				assert.Positive(t, total)
			case <-time.After(time.Minute):
				t.Error("Memory waits for Do")
			}
		}))
	}))
	device.Close()
	_, _, err = device.Memory()
	require.ErrorContains(t, err, "is closed")
}

func TestTheEmulatorCatchesBadAccesses(t *testing.T) {
	cudatest.Faults(t, "")
	for message, sums := range map[string]func(*driver.Device) driver.Pointer{
		"out of bounds":      func(d *driver.Device) driver.Pointer { return d.Zeros(4*blockSize - 1) },
		"misaligned":         func(d *driver.Device) driver.Pointer { return d.Zeros(8 * blockSize).Plus(8) },
		"what nothing wrote": func(d *driver.Device) driver.Pointer { return d.Allocate(4 * blockSize) },
	} {
		t.Run(message, func(t *testing.T) {
			m := multiplier{device: openDevice(t)}
			require.ErrorContains(t, m.device.Do(func() {
				m.finish(product{v: m.device.Zeros(4 * blockSize), sums: sums(m.device), outputs: blockSize, rows: 1, splits: 1})
			}), message)
		})
	}
}
