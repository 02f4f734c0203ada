package prefix

import (
	"crypto/sha256"
	"fmt"
	"io"
	"os"
)

// Identity names the files that a model was loaded from.
type Identity struct {
	// place is a hash of their paths, and version of what was there.
	place, version [sha256.Size]byte
}

// Identify goes by the files' sizes and times, and by samples of their bytes, since some tools keep the times.
func Identify(paths []string) (id Identity, err error) {
	version := sha256.New()
	for _, path := range paths {
		if err := sample(version, path); err != nil {
			return id, err
		}
	}
	return Identity{sha256.Sum256(fmt.Appendf(nil, "%q", paths)), [sha256.Size]byte(version.Sum(nil))}, nil
}

func sample(to io.Writer, path string) error {
	const samples, sampleBytes = 256, 4096
	f, err := os.Open(path)
	if err != nil {
		return err
	}
	defer f.Close()
	info, err := f.Stat()
	if err != nil {
		return err
	}
	fmt.Fprintln(to, info.Size(), info.ModTime().UnixNano())
	for at := int64(0); at < info.Size() && err == nil; at += max(info.Size()/samples, sampleBytes) {
		_, err = io.Copy(to, io.NewSectionReader(f, at, sampleBytes))
	}
	return err
}
