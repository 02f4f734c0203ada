package pulled

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/tacho/tacho/core/internal/hub"
)

// Remove deletes a name, and the blobs that no other name needs. It first calls elsewhere, which removes the name's
// files outside the store. The record is deleted last, so that an interrupted removal can be run again.
func (s Store) Remove(name string, elsewhere func() error, report func(hub.Outcome)) error {
	lock, err := s.lock(key(name))
	if err != nil {
		return err
	}
	defer lock.Close()
	if free, err := lock.TryLock(); err != nil {
		return err
	} else if !free {
		return errors.New("it is being pulled: try again when that has ended")
	}
	r, err := s.read(Record{Name: name}.path())
	if err != nil {
		return err
	} else if err := elsewhere(); err != nil {
		return err
	}
	return s.change(func(root *os.Root) error {
		others, err := s.Records()
		if err != nil {
			return err
		}
		// Under another spelling of the name, the manifest may have been updated.
		manifest, _ := root.ReadFile(r.manifest())
		blobs, _ := blobsOf(manifest)
		r.Blobs, r.Ready = withBlobs(r.Blobs, blobs), false
		if err := save(root, r); err != nil {
			return err
		}
		if r.Repo != "" && !slices.ContainsFunc(others, func(o Record) bool { return o.Name != r.Name && o.manifest() == r.manifest() }) {
			if err := root.Remove(r.manifest()); err != nil && !errors.Is(err, fs.ErrNotExist) {
				return err
			}
		}
		if err := s.removeBlobs(root, r, report); err != nil {
			return err
		}
		return root.Remove(r.path())
	})
}

// removeBlobs deletes those of a record that no manifest and no other record lists.
func (s Store) removeBlobs(root *os.Root, r Record, report func(hub.Outcome)) error {
	others, err := s.Records()
	if err != nil {
		return err
	}
	manifests, err := readManifests(root)
	if err != nil {
		return err
	}
	for _, blob := range r.Blobs {
		var kept string
		if i := slices.IndexFunc(others, func(o Record) bool { return o.Name != r.Name && slices.Contains(o.Blobs, blob) }); i >= 0 {
			kept = others[i].Name + " uses it"
		} else if strings.Contains(manifests, strings.TrimPrefix(blob, "sha256-")) {
			kept = "another manifest lists it"
		}
		for _, name := range []string{blob, blob + hub.Incomplete} {
			path := filepath.Join("blobs", filepath.Base(name))
			info, err := root.Lstat(path)
			if err == nil && kept == "" {
				err = root.Remove(path)
			}
			if err == nil {
				report(hub.Outcome{Name: fmt.Sprintf("%.19s", blob), Size: info.Size(), Kept: kept})
			} else if !errors.Is(err, fs.ErrNotExist) {
				return err
			}
		}
	}
	return nil
}

// readManifests returns the text of all the manifests, concatenated.
func readManifests(root *os.Root) (string, error) {
	var all strings.Builder
	err := fs.WalkDir(root.FS(), "manifests", func(path string, entry fs.DirEntry, err error) error {
		if errors.Is(err, fs.ErrNotExist) {
			return nil
		} else if err != nil || entry.IsDir() {
			return err
		}
		text, err := root.ReadFile(path)
		all.Write(text)
		return err
	})
	return all.String(), err
}
