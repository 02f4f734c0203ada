package deltanet

import (
	"math"

	"github.com/tacho/tacho/plugins/exl/internal/kernel"
	"github.com/tacho/tacho/plugins/internal/cpu/team"
	"github.com/tacho/tacho/plugins/internal/model"
)

// worker holds one thread's buffers, and the key head that it is working on.
type worker struct {
	*kernels
	*Layer
	head
	set     *kernel.Set
	rows    *Problem
	keyHead int

	// ahead is S after a chunk that holds draft tokens, and so cannot be folded into the sequence's state yet.
	ahead []float32
	// keyQueries has each token's key and then its query. readouts has their products with S, and dots has their
	// products with the chunk's keys.
	keyQueries, readouts, dots []float32
	convolved                  []float32
	gammas, factors            [chunk]float32
}

func (w *worker) reserve(d *Driver, scratch *team.Scratch) {
	l := d.Layer
	memory := splitter(team.Take[float32](scratch, l.matrixFloats()+l.channels+2*chunk*(l.KeySize+l.width+chunk)))
	w.kernels, w.Layer, w.set, w.rows = &d.kernels, l, d.set, &d.Problem
	w.ahead, w.convolved = memory.cut(l.matrixFloats()), memory.cut(l.channels)
	w.keyQueries, w.readouts, w.dots = memory.cut(2*chunk*l.KeySize), memory.cut(2*chunk*l.width), memory
}

// advance runs one key head through a span, a chunk at a time. A chunk is folded into S once all its tokens are committed.
func (w *worker) advance(span *Span, keyHead int) {
	w.head, w.keyHead = w.headOf(span.State, keyHead), keyHead
	if span.Before.Committed == 0 {
		clear(w.matrices)
	}
	w.prefetchState(span.Before.Len)
	folded := span.Before.Committed / chunk
	foldCommitted := func(position int) {
		for ; folded < min(position, span.After.Committed)/chunk; folded++ {
			w.fold(w.matrices, folded)
		}
	}
	for position := span.Before.Len; position < span.After.Len; {
		matrices := w.matrices
		if foldCommitted(position); folded < position/chunk {
			matrices = w.ahead
			w.fold(matrices, folded)
		}
		end := min(position-position%chunk+chunk, span.After.Len)
		w.mix(matrices, span.Row+position-span.Before.Len, position, end-position)
		position = end
	}
	foldCommitted(span.After.Len)
}

// prefetchState prefetches the scattered parts of the state that the token at a position reads, so that their cache
// misses overlap.
func (w *worker) prefetchState(position int) {
	for back := range min(w.Convolution.Taps, position+1) {
		w.prefetchAll(part(w.inputs, (position-back)%w.ring, w.channels))
	}
	u := &w.chunks[position/chunk%2]
	w.prefetchAll(u.keys)
	for v := range w.group {
		w.prefetchAll(u.values[v*chunk*w.width:][:(position%chunk+1)*w.width])
	}
	w.prefetchAll(u.decays)
	const start = 2048 // The products prefetch the rest as they go.
	w.prefetchAll(w.matrices[:min(start, len(w.matrices))])
}

// prefetchRow prefetches the head's inputs in a row. Rows lie too far apart for the hardware prefetcher.
func (w *worker) prefetchRow(row int) {
	for _, vector := range w.split(part(w.rows.QKV, row, w.QKV.Out), w.keyHead) {
		w.prefetchAll(vector)
	}
	w.prefetchAll(part(w.rows.Z, row*w.KeyHeads+w.keyHead, w.group*w.ValueSize))
}

// mix computes tokens of one chunk, from that row and position on.
func (w *worker) mix(matrices []float32, row, position, tokens int) {
	u, first := &w.chunks[position/chunk%2], position%chunk
	for i := range tokens {
		if i+2 < tokens {
			w.prefetchRow(row + i + 2)
		}
		w.convolve(row+i, position+i)
		w.storeToken(u, first+i, part(w.keyQueries, i, 2*w.KeySize))
	}
	dots, readouts := w.dots[:2*tokens*chunk], w.readouts[:2*tokens*w.width]
	clear(dots)
	w.multiply(dots, dots, w.keyQueries, u.keys, w.KeySize, chunk, 1)
	for v := range w.group {
		clear(readouts)
		w.multiply(readouts, readouts, w.keyQueries, part(matrices, v, w.KeySize*w.width), w.KeySize, w.width, 1)
		for i := range tokens {
			w.deltaRule(u, v, row+i, first+i, part(readouts, i, 2*w.width), part(dots, i, 2*chunk))
		}
	}
}

// convolve saves a token's inputs in the ring buffer, and applies the convolution and SiLU to its channels.
func (w *worker) convolve(row, position int) {
	taps := w.Convolution.Taps
	w.gather(part(w.inputs, position%w.ring, w.channels), part(w.rows.QKV, row, w.QKV.Out), w.keyHead)
	clear(w.convolved)
	for back := range min(taps, position+1) {
		w.accumulate(w.convolved, part(w.inputs, (position-back)%w.ring, w.channels), part(w.taps, (w.keyHead+1)*taps-1-back, w.channels))
	}
	w.set.Gate(w.convolved, w.ones, model.Activation{Kind: model.SiLU})
}

// storeToken normalizes the key and query of the chunk's token t into keyQueries, and stores its key and values in the chunk.
func (w *worker) storeToken(u *updates, t int, keyQueries []float32) {
	size := w.KeySize
	epsilon := model.UnitEpsilon / float32(size)
	w.set.Norm(keyQueries[:size], part(w.convolved, 1, size), w.keyScale, epsilon)
	w.set.Norm(keyQueries[size:], part(w.convolved, 0, size), w.queryScale, epsilon)
	for i, element := range keyQueries[:size] {
		u.keys[i*chunk+t] = element
	}
	for v := range w.group {
		value := part(u.values, v*chunk+t, w.width)
		clear(value[copy(value, part(w.convolved[2*size:], v, w.ValueSize)):])
	}
}

// deltaRule turns the value of a chunk's token t into its u, and gives the token's output, for the group's value head v.
func (w *worker) deltaRule(u *updates, v, row, t int, readouts, dots []float32) {
	valueHead := w.keyHead*w.group + v
	at, values, decays := row*w.ValueHeads+valueHead, part(u.values, v, chunk*w.width), part(u.decays, v, chunk)
	decays[t] = float32(math.Exp(-float64(w.rates[valueHead]) * softplus(float64(w.rows.A[at]+w.dtBias[valueHead]))))
	beta, sinceStart := float32(1/(1+math.Exp(-float64(w.rows.B[at])))), w.findGammas(decays[:t+1])

	for j := range t {
		w.factors[j] = -beta * w.gammas[j] * dots[j]
	}
	w.factors[t] = beta
	w.multiply(part(values, t, w.width), readouts, w.factors[:], values, t+1, w.width, -beta*sinceStart)

	for j := range t + 1 {
		w.factors[j] = w.gammas[j] * dots[chunk+j]
	}
	y := readouts[w.width:]
	w.multiply(y, y, w.factors[:], values, t+1, w.width, sinceStart)
	y = y[:w.ValueSize]
	w.set.Norm(y, y, w.norm, w.epsilon)
	w.set.Gate(part(w.rows.Z, at, w.ValueSize), y, model.Activation{Kind: model.SiLU})
}

func softplus(x float64) float64 { return max(x, 0) + math.Log1p(math.Exp(-math.Abs(x))) }

// findGammas sets each token's gamma to the product of the decays after it. It returns the product of all the decays,
// which scales S.
func (w *worker) findGammas(decays []float32) float32 {
	// Less than this adds nothing, and would lead to subnormal numbers, which are slow.
	const negligible = 1e-18
	left := float32(1)
	for j := len(decays) - 1; j >= 0; j-- {
		w.gammas[j] = left
		if left *= decays[j]; left < negligible {
			left = 0
		}
	}
	return left
}

// fold sets dst to the head's S after applying the chunk with the given number.
func (w *worker) fold(dst []float32, number int) {
	u, size := &w.chunks[number%2], w.KeySize*w.width
	for v := range w.group {
		left := w.findGammas(part(u.decays, v, chunk))
		values := w.readouts[:chunk*w.width]
		clear(values)
		for j, gamma := range w.gammas {
			w.set.Add(part(values, j, w.width), part(u.values, v*chunk+j, w.width), gamma)
		}
		w.multiply(part(dst, v, size), part(w.matrices, v, size), u.keys, values, chunk, w.width, left)
	}
}
