package kvcache

// Cells identifies a sequence's cells, until it next changes. Those that sequences share are equal.
func (l *Ledger) Cells(s Seq) []*int { return l.cells[s] }
