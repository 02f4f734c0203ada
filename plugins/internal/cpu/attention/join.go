package attention

import (
	"math"

	"github.com/tacho/tacho/plugins/internal/cpu/team"
)

// partial holds the softmax statistics that go with a weighted sum of values. The weights are 2^(score − most), and add
// up to total. most is a whole number, so that joining two partial results only changes exponents.
type partial struct{ most, total float32 }

// emptyPartial is the partial result of no cells.
var emptyPartial = partial{most: -math.MaxFloat32}

// leastExponent is the exponent below which a weight is 0. It avoids subnormal numbers, which are slow.
const leastExponent = -60

// power is 2^exponent, for a whole exponent of at most 0.
func power(exponent float32) float32 {
	if exponent >= leastExponent {
		return math.Float32frombits(uint32(127+int32(exponent)) << 23)
	}
	return 0
}

// join adds the next partial result to those before it.
func (d *Driver) join(all *partial, allSum []float32, next partial, sum []float32) {
	if next.total == 0 {
		return
	}
	most := max(all.most, next.most)
	a, b := power(all.most-most), power(next.most-most)
	all.most, all.total = most, all.total*a+next.total*b
	d.add(&allSum[0], &sum[0], len(sum), a, b)
}

// finish writes a query's result. It changes the sum.
func (d *Driver) finish(row, head int, all partial, sum []float32) {
	var factor float32
	if total := float64(all.total); total != 0 {
		if d.Sinks != nil {
			total += math.Exp2(float64(d.Sinks[head]*math.Log2E - all.most))
		}
		factor = float32(1 / total)
	}
	d.scale(&sum[0], &sum[0], len(sum), 16, factor)
	copy(d.Out.at(row, head), sum)
}

// joining is the job of joining the partial results of split rows.
type joining Driver

func (j *joining) Do(task, member int) {
	d, width := (*Driver)(j), j.V.Width
	from, to := team.Share(len(d.Plan.split)*d.Heads, d.joins, task)
	for query := from; query < to; query++ {
		row, head := d.Plan.split[query/d.Heads], query%d.Heads
		all, sum := emptyPartial, d.workers[member].memory[:width]
		clear(sum)
		for at := row.first*d.Heads + head; at < row.end*d.Heads; at += d.Heads {
			d.join(&all, sum, d.partials[at], d.partialSums[at*width:][:width])
		}
		d.finish(row.row, head, all, sum)
	}
}
