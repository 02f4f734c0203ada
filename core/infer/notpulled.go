package infer

// NotPulled ends a pull that has downloaded nothing, of a model that is served all the same. It says why.
type NotPulled string

func (n NotPulled) Error() string { return string(n) }
