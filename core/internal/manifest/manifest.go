// Package manifest defines the manifest that lists a model's files in Ollama's registry and in its local store.
package manifest

import (
	"fmt"
	"regexp"
	"strings"
)

// Manifest is the JSON of a manifest.
type Manifest struct {
	Config Layer
	Layers []Layer
	// Manifests is set in a manifest list, which has one entry for each of Ollama's runners. An entry has a Runner, and
	// either its own layers or the Digest of a manifest that has them.
	Manifests      []Manifest
	Runner, Digest string
}

// Layer is one file of a model.
type Layer struct {
	MediaType string
	// Digest is like "sha256:HEX".
	Digest string
	Size   int64
}

// Kind says what the layer holds, such as "model", "projector" or "template". It is empty for a layer that is not
// one of Ollama's own.
func (l Layer) Kind() string {
	if kind, ok := strings.CutPrefix(l.MediaType, "application/vnd.ollama.image."); ok {
		return kind
	}
	return ""
}

var digestPattern = regexp.MustCompile(`^sha256:[0-9a-f]{64}$`)

// Check validates a layer that came from a registry, because its digest becomes a path.
func (l Layer) Check() error {
	if !digestPattern.MatchString(l.Digest) || l.Size < 0 {
		return fmt.Errorf("the manifest has a malformed digest or size: %.80q", l.Digest)
	}
	return nil
}

// BlobName is the name of a digest's file in a store's blobs folder.
func BlobName(digest string) string { return strings.Replace(digest, ":", "-", 1) }
