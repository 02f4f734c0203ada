package sample

import "slices"

// Top returns the k likeliest possible tokens in order, reusing buffer. The lower id wins a tie.
func Top(buffer []Candidate, logits []float32, k int) []Candidate {
	// Once it is full, top is a heap with the least likely first. Nearly every logit is below that one.
	top, threshold := buffer[:0], impossible
	if k = min(k, len(logits)); k == 0 {
		return top
	}
	for id := firstAbove(logits, 0, threshold); id < len(logits); id = firstAbove(logits, id+1, threshold) {
		if c := (Candidate{int32(id), logits[id]}); len(top) == k {
			siftDown(top, 0, c)
		} else if top = append(top, c); len(top) < k {
			continue
		} else {
			for i := k/2 - 1; i >= 0; i-- {
				siftDown(top, i, top[i])
			}
		}
		threshold = top[0].Logit
	}
	slices.SortFunc(top, likelierFirst)
	return top
}

// firstAbove is the index of the next logit above the threshold, or the length of the row.
func firstAbove(logits []float32, from int, threshold float32) int {
	from = skip(logits, from, threshold)
	for from < len(logits) && !(logits[from] > threshold) {
		from++
	}
	return from
}

// siftDown puts c into the heap in place of the candidate at i.
func siftDown(heap []Candidate, i int, c Candidate) {
	for child := 2*i + 1; child < len(heap); i, child = child, 2*child+1 {
		if child+1 < len(heap) && heap[child].beats(heap[child+1]) {
			child++
		}
		if !c.beats(heap[child]) {
			break
		}
		heap[i] = heap[child]
	}
	heap[i] = c
}

func (c Candidate) beats(other Candidate) bool {
	return c.Logit > other.Logit || c.Logit == other.Logit && c.ID < other.ID
}
