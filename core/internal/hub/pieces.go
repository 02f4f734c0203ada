package hub

import (
	"fmt"
	"path"
	"regexp"

	"github.com/tacho/tacho/sdk/ggufname"
)

// piece matches the byte ranges that some publishers cut a large file into. Unlike the parts of a split model, these
// are not GGUF files.
var piece = regexp.MustCompile(`(?i)^(.+\.gguf)\.part\d+of\d+$`)

// inPieces lists the GGUF files that pieces would make.
func (l listing) inPieces() ggufname.Files {
	sizes := map[string]int64{}
	for name, f := range l {
		if m := piece.FindStringSubmatch(name); m != nil {
			sizes[m[1]] += f.Size
		}
	}
	return ggufname.List(sizes)
}

func mustBeJoined(name string) notFound {
	return notFound(fmt.Sprintf("%s is published in parts that cannot be read as they are: download them, join them in order "+
		"(cat %[1]s.part* > %[1]s), and name that file's path", path.Base(name)))
}
