// Package pulled stores the models that clients have asked the server to download, under the names that they gave.
// Start at [Puller.Pull]; [Store] describes the files.
package pulled

import (
	"bytes"
	"cmp"
	"crypto/rand"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/gofrs/flock"
	"github.com/hashicorp/go-hclog"

	"github.com/tacho/tacho/core/config"
	"github.com/tacho/tacho/core/internal/discover"
	"github.com/tacho/tacho/core/internal/hub"
)

// Store is a folder in data_dir, which servers may share. Hugging Face's files go to its own cache.
//
//	names/DIGEST                        a [Record]
//	manifests/HOST/NAMESPACE/MODEL/TAG  as Ollama keeps them
//	blobs/sha256-DIGEST                 the same
//	locks/store                         held while records or manifests change, and blobs are removed
//	locks/DIGEST, locks/sha256-DIGEST   held while a name, or a blob, is pulled
type Store struct{ dir string }

// In returns the store of a data_dir. It creates nothing.
func In(dataDir string) Store { return Store{filepath.Join(dataDir, "pulled")} }

// Record is a name that was pulled.
type Record struct {
	Name string
	// Source is that of a model on Hugging Face.
	Source string `json:",omitempty"`
	// Commit is the commit of the last pull. A change makes a server load the model again.
	Commit string `json:",omitempty"`
	// Repo and Tag are those of a model from the registry.
	Repo, Tag string `json:",omitempty"`
	// Blobs are the files that the model needs or has needed. They are listed before they are downloaded, so that a
	// concurrent removal keeps them.
	Blobs []string `json:",omitempty"`
	// Ready is false until the first pull has ended, and once a removal has begun.
	Ready bool
}

// key is the same with or without :latest.
func key(name string) string {
	return fmt.Sprintf("%x", sha256.Sum256([]byte(strings.TrimSuffix(name, ":latest"))))
}

func (r Record) path() string     { return filepath.Join("names", key(r.Name)) }
func (r Record) manifest() string { return filepath.Join("manifests", hub.RegistryHost, r.Repo, r.Tag) }

// listed is the name under which Ollama, and so discover, lists the manifest.
func (r Record) listed() string { return strings.TrimPrefix(r.Repo, "library/") + ":" + r.Tag }

// From says where the model came from.
func (r Record) From() string { return cmp.Or(r.Source, hub.RegistryHost+"/"+r.Repo+":"+r.Tag) }

func (s Store) path(elements ...string) string {
	return filepath.Join(s.dir, filepath.Join(elements...))
}

// Records lists the names. It leaves out those that cannot be read, and says why.
func (s Store) Records() (all []Record, err error) {
	entries, err := os.ReadDir(s.path("names"))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	for _, entry := range entries {
		r, unread := s.read(filepath.Join("names", entry.Name()))
		if unread == nil {
			all = append(all, r)
		} else if !errors.Is(unread, fs.ErrNotExist) {
			err = errors.Join(err, unread)
		}
	}
	return all, err
}

func (s Store) read(path string) (r Record, _ error) {
	data, err := os.ReadFile(s.path(path))
	if err != nil {
		return r, err
	}
	if json.Unmarshal(data, &r) != nil || r.path() != path {
		return Record{}, fmt.Errorf("%s is damaged: delete it, and pull its model again", s.path(path))
	}
	return r, nil
}

// Has reports a name that was pulled.
func (s Store) Has(name string) bool {
	r, err := s.read(Record{Name: name}.path())
	return err == nil && r.Ready
}

// Models returns what is ready to serve, for [config.Config.With].
func (s Store) Models() map[string]config.Model {
	records, _ := s.Records() // tacho list reports the damaged ones.
	if len(records) == 0 {
		return nil
	}
	models, stored := map[string]config.Model{}, discover.New([]string{s.dir}, hclog.NewNullLogger()).Find()
	for _, r := range records {
		switch m, found := stored[r.listed()]; {
		case !r.Ready:
		case r.Source != "":
			models[r.Name] = config.Model{Source: r.Source, Stamp: r.Commit}
		case found:
			models[r.Name] = m
		}
	}
	return models
}

// Size is that of a record's blobs, whole or not.
func (s Store) Size(r Record) (size int64) {
	for _, blob := range r.Blobs {
		for _, name := range []string{blob, blob + hub.Incomplete} {
			if info, err := os.Lstat(s.path("blobs", name)); err == nil {
				size += info.Size()
			}
		}
	}
	return size
}

func (s Store) lock(name string) (*flock.Flock, error) {
	return flock.New(s.path("locks", name)), os.MkdirAll(s.path("locks"), 0o700)
}

// change runs a short edit under a lock that all processes share. No symbolic link can lead out of the store through
// root.
func (s Store) change(edit func(root *os.Root) error) error {
	lock, err := s.lock("store")
	if err != nil {
		return err
	}
	defer lock.Close()
	if err := lock.Lock(); err != nil {
		return err
	}
	root, err := os.OpenRoot(s.dir)
	if err != nil {
		return err
	}
	defer root.Close()
	return edit(root)
}

func save(root *os.Root, r Record) error {
	data, _ := json.Marshal(r)
	return write(root, r.path(), data)
}

// write replaces a file atomically, so that a reader sees the old or the new one, even after a power cut.
func write(root *os.Root, path string, data []byte) error {
	if old, _ := root.ReadFile(path); bytes.Equal(old, data) {
		return nil
	}
	temp := "." + rand.Text()
	out, err := root.Create(temp)
	if err != nil {
		return err
	}
	defer func() { _ = root.Remove(temp) }()
	_, err = out.Write(data)
	if err := errors.Join(err, out.Sync(), out.Close(), root.MkdirAll(filepath.Dir(path), 0o777)); err != nil {
		return err
	}
	return root.Rename(temp, path)
}
