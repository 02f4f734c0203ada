package infer

// PullProgress is a step of a download. Digest names a file, of whose Total bytes Completed are here.
type PullProgress struct {
	Status, Digest   string
	Total, Completed int64
}

// NotPulled ends a pull that has downloaded nothing, of a model that is served all the same. It says why.
type NotPulled string

func (n NotPulled) Error() string { return string(n) }
