package kvcache

// CellCounter counts the KV cells in use when forks share them, for a Model whose library does not report that.
type CellCounter struct {
	// cells holds each sequence's cells. A cell points to the number of sequences that share it.
	cells map[Seq][]*int
	used  int
}

// NewCellCounter returns a counter of empty sequences.
func NewCellCounter() *CellCounter { return &CellCounter{cells: map[Seq][]*int{}} }

// Used is the number of cells that some sequence holds.
func (l *CellCounter) Used() int { return l.used }

// Len is the length of a sequence.
func (l *CellCounter) Len(s Seq) int { return len(l.cells[s]) }

// Append adds n new cells to a sequence.
func (l *CellCounter) Append(s Seq, n int) {
	for range n {
		l.cells[s] = append(l.cells[s], new(1))
	}
	l.used += n
}

// Fork gives the empty dst the first n cells of src.
func (l *CellCounter) Fork(dst, src Seq, n int) {
	l.cells[dst] = append(l.cells[dst], l.cells[src][:n]...)
	for _, holders := range l.cells[dst] {
		*holders++
	}
}

// Truncate cuts a sequence to n cells.
func (l *CellCounter) Truncate(s Seq, n int) {
	for _, holders := range l.cells[s][n:] {
		if *holders--; *holders == 0 {
			l.used--
		}
	}
	l.cells[s] = l.cells[s][:n]
}

// Cells identifies a sequence's cells: a cell that two sequences share is the same pointer in both. The result is valid
// until the sequence changes.
func (l *CellCounter) Cells(s Seq) []*int { return l.cells[s] }
