package history

import (
	"encoding/binary"
	"maps"
	"math"
	"slices"
	"strconv"
)

// tally is the sum of some requests. It holds only counters, so that tallies add and subtract exactly.
// Neighbouring counters share a block, since a map entry for each would take most of a query's time.
type tally map[counter]*[blockSize]int64

const blockSize = 64

// counter identifies a count, or one bin of a distribution. The values are stored in the database, and must never
// change.
type counter uint32

const (
	requestCount counter = iota
	promptTokens
	cachedTokens
	completionTokens
	draftTokens
	acceptedTokens
	// cacheUnknown counts the prompt tokens of requests whose engine gave no cached count.
	cacheUnknown
	// cutShort counts the prompt tokens of prefills that did not finish.
	cutShort
	// withheldCount counts the requests whose cached count is only for admins.
	withheldCount
)

const (
	firstTokenMS counter = (iota + 1) << binBits
	durationMS
	tokensPerSecond
)

// A value's bin is the top of its float32: the exponent, and 6 bits that put the bin's middle within 0.8% of it.
const (
	binBits  = 14
	binShift = 31 - binBits
)

func (t tally) block(c counter) *[blockSize]int64 {
	b := t[c/blockSize]
	if b == nil {
		b = new([blockSize]int64)
		t[c/blockSize] = b
	}
	return b
}

func (t tally) at(c counter) *int64 { return &t.block(c)[c%blockSize] }

// all yields the counters that are above 0, in order.
func (t tally) all(yield func(counter, int64) bool) {
	for _, block := range slices.Sorted(maps.Keys(t)) {
		for i, n := range t[block] {
			if n > 0 && !yield(block*blockSize+counter(i), n) {
				return
			}
		}
	}
}

// add counts a request, as the metrics do, or takes it away if sign is -1.
func (t tally) add(r Request, sign int64) {
	*t.at(requestCount) += sign
	if r.Model == "" {
		return
	}
	*t.at(promptTokens) += sign * int64(r.Prompt-r.Unread)
	*t.at(cachedTokens) += sign * int64(r.Cached.Or(0))
	if !r.Cached.IsSet() {
		*t.at(cacheUnknown) += sign * int64(r.Prompt-r.Unread)
	}
	if r.Withheld {
		*t.at(withheldCount) += sign
	}
	if r.Unread > 0 {
		*t.at(cutShort) += sign * int64(r.Prompt-r.Unread)
	}
	*t.at(completionTokens) += sign * int64(r.Completion)
	*t.at(draftTokens) += sign * int64(r.Drafted)
	*t.at(acceptedTokens) += sign * int64(r.Accepted)
	observe := func(distribution counter, value *float64) {
		if value != nil {
			*t.at(distribution + counter(math.Float32bits(float32(max(*value, 0)))>>binShift)) += sign
		}
	}
	// A deleted row is subtracted from the bins that it was added to, so a change to how these figures are derived
	// needs a migration.
	row := r.Row("", r.Outcome)
	observe(firstTokenMS, row.TTFTMS)
	observe(durationMS, &row.DurationMS)
	// A reply of one token has no speed, though its timings say 0.
	if row.Timings != nil && r.DecodeTokens > 0 {
		observe(tokensPerSecond, row.Timings.PredictedPerSecond)
	}
}

func (t tally) merge(other tally) {
	for block, counts := range other {
		sums := t.block(block * blockSize)
		for i, n := range counts {
			sums[i] += n
		}
	}
}

// encode writes pairs of varints: a counter, and its value.
func (t tally) encode() (data []byte) {
	for c, n := range t.all {
		data = binary.AppendUvarint(binary.AppendUvarint(data, uint64(c)), uint64(n))
	}
	return data
}

func (t tally) mergeEncoded(data []byte) {
	block, sums := uint64(0), t.block(0)
	for {
		c, i := binary.Uvarint(data)
		n, j := binary.Uvarint(data[max(i, 0):])
		if i <= 0 || j <= 0 {
			return
		}
		if c/blockSize != block {
			block, sums = c/blockSize, t.block(counter(c))
		}
		sums[c%blockSize] += int64(n)
		data = data[i+j:]
	}
}

// Percentiles are by nearest rank, and within 1% of a value that occurred.
type Percentiles struct {
	P50 float64 `json:"p50"`
	P90 float64 `json:"p90"`
	P99 float64 `json:"p99"`
}

// percentiles is nil for a distribution with no values.
func (t tally) percentiles(distribution counter) *Percentiles {
	var (
		bins    []counter
		reached []int64
		total   int64
	)
	for c, n := range t.all {
		if c>>binBits == distribution>>binBits {
			total += n
			bins, reached = append(bins, c), append(reached, total)
		}
	}
	if total == 0 {
		return nil
	}
	at := func(percent int64) float64 {
		i, _ := slices.BinarySearch(reached, (total*percent+99)/100)
		return middle(bins[i] - distribution)
	}
	return &Percentiles{at(50), at(90), at(99)}
}

// middle is a bin's value, to four digits.
func middle(bin counter) float64 {
	if bin == 0 {
		return 0
	}
	exact := math.Float32frombits(uint32(bin)<<binShift | 1<<(binShift-1))
	rounded, _ := strconv.ParseFloat(strconv.FormatFloat(float64(exact), 'g', 4, 32), 64)
	return rounded
}
