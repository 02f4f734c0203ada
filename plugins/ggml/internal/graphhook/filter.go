package graphhook

// filterC is the C callback that libllama calls for each node. It passes only attention, products, delta rules, copies
// and some cache writes on to claim, since entering Go for every node would cost a millisecond a step. It is 0 on
// processors without the assembly.
var filterC uintptr
