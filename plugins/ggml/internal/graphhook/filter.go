package graphhook

// filterC is a C function that passes attention, products, delta rules, copies and some writes to the cache on to claim. A graph has many
// other nodes, and entering Go for each would cost a millisecond a step. It is 0 where there is no assembly for it.
var filterC uintptr
