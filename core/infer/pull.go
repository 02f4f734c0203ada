package infer

// PullProgress is a step of a download. Digest names a file, of whose Total bytes Completed are here.
type PullProgress struct {
	Status, Digest   string
	Total, Completed int64
}
