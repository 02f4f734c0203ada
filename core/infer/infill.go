package infer

// Infill asks for the text that goes between two others.
type Infill struct{ Prefix, Suffix string }
