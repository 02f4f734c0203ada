package cuda

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tacho/tacho/plugins/exl/internal/checkpoint"
	"github.com/tacho/tacho/plugins/exl/internal/cpu"
	"github.com/tacho/tacho/plugins/exl/internal/cuda/cudatest"
	"github.com/tacho/tacho/plugins/exl/internal/cuda/driver"
	"github.com/tacho/tacho/plugins/exl/internal/exl3"
	"github.com/tacho/tacho/plugins/internal/model"
	"github.com/tacho/tacho/plugins/internal/reference"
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
	s := inventory(t, tinyModel(t))
	for fault, message := range map[string]string{
		"memory 4500000":  `out of memory: \d+ MB more are needed beside the \d+ MB loaded, and \d+ MB are free`,
		"miscalculates 2": `disagrees with the CPU about the prefill of layer 0`,
		"miscalculates 1": `disagrees with the CPU about the prefill of layer 0`,
	} {
		t.Run(fault, func(t *testing.T) {
			cudatest.Faults(t, fault)
			keeper := openDevice(t)
			require.Regexp(t, message, loadChecked(t, s, setup{}))
			free, total, _ := keeper.Memory()
			require.Equal(t, total, free)
		})
	}
}

// wrongOnce corrupts a vector the first time that it is read, which is when a card loads it.
type wrongOnce struct {
	cpu.Checkpoint
	suffix string
	read   bool
}

func (s *wrongOnce) Vector(v model.Vector) ([]float32, error) {
	values, err := s.Checkpoint.Vector(v)
	if !s.read && strings.HasSuffix(v.Name, s.suffix) {
		for i := range values {
			values[i] = -values[i]
		}
		s.read = true
	}
	return values, err
}

// These faults do not affect the matrix products.
func TestTheCheckSeesEachKindOfLayer(t *testing.T) {
	for _, c := range []struct{ family, vector, layer string }{
		{"qwen35-moe", "1.self_attn.k_norm.weight", "1"},
		{"qwen35-moe", "0.linear_attn.conv1d.weight", "0"},
		{"gemma4-moe", "2.router.scale", "2"},
		{"gemma4-per-layer", "2.self_attn.q_norm.weight", "2"},
		{"gemma4-per-layer", "per_layer_projection_norm.weight", "0"},
		{"llama", "model.norm.weight", "0"},
	} {
		t.Run(c.vector, func(t *testing.T) {
			if c.family != "qwen35-moe" {
				slow(t)
			}
			s := inventory(t, reference.Named(t, c.family).Write(t))
			s.stored = &wrongOnce{Checkpoint: s.stored, suffix: c.vector}
			require.ErrorContains(t, loadChecked(t, s, setup{}), "disagrees with the CPU about the prefill of layer "+c.layer)
		})
	}
}

// quietAttention adds as little to the embedding as the first layer of a trained model may.
type quietAttention struct{ cpu.Checkpoint }

func (s quietAttention) Matrix(l model.Linear) (checkpoint.Matrix, error) {
	m, err := s.Checkpoint.Matrix(l)
	for i := 0; err == nil && strings.HasSuffix(l.Name, "o_proj") && i < l.Out; i++ {
		m.Quantized.V[i] /= 30
	}
	return m, err
}

func TestTheCheckSeesAttentionBesideALargeEmbedding(t *testing.T) {
	s := inventory(t, tinyModel(t))
	s.stored = quietAttention{s.stored}
	lenient := setup{bits: 4}
	require.NoError(t, loadChecked(t, s, lenient))
	cudatest.Faults(t, "miscalculates 2")
	require.ErrorContains(t, loadChecked(t, s, lenient), "disagrees with the CPU about the prefill of layer 0")
}

func TestTheCheckSeesEachFormat(t *testing.T) {
	dir := tinyModel(t)
	m, s := load(t, dir, setup{}), inventory(t, dir)
	require.NoError(t, m.check(s))
	head := m.cards[0].matrices[m.Head.Name]
	head.codebook = int32(exl3.MCG)
	m.cards[0].matrices[m.Head.Name] = head
	require.ErrorContains(t, m.check(s), "disagrees with the CPU about lm_head")
}

func TestFaultsWhileServing(t *testing.T) {
	m, next := load(t, tinyModel(t), setup{}), []sched.Span{{Tokens: []int32{1}, Rows: 1}}
	step(t, m, sched.Span{Tokens: []int32{1, 2}, Rows: 2})
	require.Len(t, m.graphs, 1)
	cudatest.Faults(t, "memory 1")
	m.Truncate(0, 0)
	withoutGraph := step(t, m, next...)
	require.Empty(t, m.graphs, "the next step needs their memory")

	cudatest.Faults(t, "")
	m.Truncate(0, 0)
	require.Equal(t, withoutGraph, step(t, m, next...))
	require.Len(t, m.graphs, 1)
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
	cudatest.Faults(t, "") // This skips a real GPU, whose free memory other programs may change.
	keeper := openDevice(t)
	before, _, _ := keeper.Memory()
	t.Run("loaded", func(t *testing.T) {
		m := load(t, tinyModel(t), setup{})
		free, _ := m.VRAM()
		require.Equal(t, before-free, m.Allocated())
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
				p := product{v: m.device.Zeros(4 * blockSize), sums: sums(m.device), outputs: blockSize, rows: 1, splits: 1}
				m.finish(finishing{products: products{each: [4]product{p}}})
			}), message)
		})
	}
}

func TestTheEmulatorKeepsCardsApart(t *testing.T) {
	cudatest.Faults(t, "devices 2")
	first := openDevice(t)
	second, err := Open(1)
	require.NoError(t, err)
	defer second.Close()
	var at driver.Pointer
	require.NoError(t, first.Do(func() { at = first.Zeros(4) }))
	require.ErrorContains(t, second.Do(func() { driver.Put(second, at, []int32{1}) }), "not inside an allocation")
}

// The emulator refuses what such a card or driver would, and a launch that overlaps without waiting.
func TestLaunchesOverlapWhereTheCardAndDriverAllow(t *testing.T) {
	for words, overlaps := range map[string]bool{
		"capability 89 version 13000": false, "capability 90 version 12020": false,
		"capability 90 version 12030": true, "capability 120 version 13000": true,
	} {
		t.Run(words, func(t *testing.T) {
			cudatest.Faults(t, words)
			device := openDevice(t)
			require.Equal(t, overlaps, device.Overlaps)
			m, matrix := multiplierFor(t, device, randomTrellis(128, 128, exl3.Bits(4), exl3.Mul1))
			_, err := m.apply(matrix, [][]float32{noise(128, 1)})
			require.NoError(t, err)
			require.NoError(t, device.Do(func() {
				graph := device.Capture(func() { m.multiply(1, m.bind(1, 1, matrix)) })
				device.Destroy(graph)
			}))
		})
	}
}
