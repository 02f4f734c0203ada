package infer

// PullProgress is one step of a download. Digest names a file, of which Completed bytes out of Total have arrived.
type PullProgress struct {
	Status, Digest   string
	Total, Completed int64
}

// NotPulled is the error of a pull that downloaded nothing, because the model is served without it. Its text says why.
type NotPulled string

func (n NotPulled) Error() string { return string(n) }
