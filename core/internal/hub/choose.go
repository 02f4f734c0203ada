package hub

import (
	"cmp"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/tacho/tacho/sdk/ggufname"
)

// chooser holds everything that decides which of a commit's files a source means.
type chooser struct {
	Source
	addOn, orDrafts bool
	// earlier is the GGUF file that the source resolved to before, or "".
	earlier string
	// recorded has the files that any source has resolved to.
	recorded []string
	// present is what the cache holds of the commit.
	present listing
}

// choice lists the files to download for a source.
type choice struct {
	files []string
	// gguf says that the files are the parts of one model, in order.
	gguf bool
	// projector is the mmproj file that goes with a GGUF model, or "".
	projector string
	// draft says that the files are a draft's side file.
	draft bool
}

func (w chooser) choose(files listing) (choice, error) {
	switch {
	case ggufname.Is(w.File):
		return w.chooseNamed(files)
	case w.addOn:
		return w.chooseAddOn(files)
	case w.orDrafts:
		if name, err := w.loneDraft(files); err != nil {
			return choice{}, err
		} else if name != "" {
			return w.take(files, name)
		}
	}
	return w.chooseAmong(files, files.ggufs().Models())
}

// isConclusive reports whether a choice among the cached files holds without the repository's full listing. It does not
// if the name suggests a side file, such as a draft, because only the sizes of the other models would tell.
func (w chooser) isConclusive(cached choice) bool {
	if !cached.gguf {
		return false
	}
	name := cached.files[0]
	if ggufname.Is(w.File) || w.earlier != "" {
		return name == ggufname.Parts(w.File)[0] || name == w.earlier
	}
	return !w.addOn && (w.Type == "" || w.Type == ggufname.Type(name)) && !ggufname.MayBeSide(name)
}

// folder is the one that the source names, with a final slash, or "".
func (w chooser) folder() string {
	dir, _ := path.Split(w.File)
	return dir
}

func (w chooser) inFolder(f ggufname.File) bool { return strings.HasPrefix(f.Name, w.folder()) }

// chooseNamed takes any file, a side file included. Its folder may be left out, and its case may differ.
func (w chooser) chooseNamed(files listing) (choice, error) {
	all, first := files.ggufs(), ggufname.Parts(w.File)[0]
	isLike := func(f ggufname.File) bool {
		return strings.EqualFold(f.Name, first) || strings.EqualFold(path.Base(f.Name), first)
	}
	found := all.Only(func(f ggufname.File) bool { return f.Name == first })
	if len(found) == 0 {
		found = all.Only(isLike)
	}
	switch {
	case len(found) == 1:
		return w.take(files, found[0].Name)
	case len(found) > 1:
		return choice{}, notFound("several files have that name: name one of " + listNames(found.Names()))
	case len(files.inPieces().Only(isLike)) > 0:
		return choice{}, mustBeJoined(first)
	case len(all) == 0:
		return choice{}, notFound("the repository holds no GGUF file")
	}
	return choice{}, notFound("the repository has no such file, only " + listNames(all.Names()))
}

// chooseAmong picks a GGUF model if there is one of the type, or if there are no safetensors to make one from.
// Otherwise it picks the files that describe the checkpoint.
func (w chooser) chooseAmong(files listing, models ggufname.Files) (choice, error) {
	models = models.Only(w.inFolder)
	_, hasConfig := files["config.json"]
	converts := w.File == "" && files.hasAtTop(".safetensors") && (hasConfig || w.addOn || len(models) == 0)
	if tagged := models.Tagged(w.Type); len(tagged) > 0 && (w.Type != "" || !converts) {
		return w.take(files, w.preferred(tagged))
	}
	all, small, cut := files.ggufs(), smallFiles(files), files.inPieces().Only(w.inFolder).Tagged(w.Type)
	switch {
	case converts && len(small) > 0:
	case len(cut) > 0:
		return choice{}, mustBeJoined(cut[0].Name)
	case len(models) > 0:
		return choice{}, notFound(fmt.Sprintf("there is no GGUF of type %s, only %s", w.Type, listNames(tags(models))))
	case w.File != "":
		return choice{}, notFound("no GGUF model is in that folder, and safetensors are read only at the top of a repository")
	case len(all) > 0:
		return choice{}, notFound(fmt.Sprintf("the repository holds no model, only side files such as drafts and projectors: %s. To take one, name it as %s:FILE",
			listNames(all.Names()), w.Repo))
	case len(small) == 0:
		return choice{}, notFound("the repository holds neither a GGUF model nor a config.json")
	}
	return choice{files: small}, nil
}

// preferred picks the file that the source resolved to before or, if that was renamed, one of the same type. Failing
// that, it prefers a cached file.
func (w chooser) preferred(models ggufname.Files) string {
	if w.earlier != "" {
		if slices.Contains(models.Names(), w.earlier) {
			return w.earlier
		}
		if same := models.Tagged(ggufname.Type(w.earlier)); len(same) > 0 {
			return same[0].Name
		}
	}
	// A cached file of a different model, such as a small one that was used as a draft, does not count. The exception
	// is the file that Tacho's first release would have chosen, unless a record ties that file to a source.
	former := slices.MinFunc(models, byCachedOrder)
	cached := models.Only(func(f ggufname.File) bool {
		return w.isCached(f) && (f == former && !slices.Contains(w.recorded, f.Name) || ggufname.Files{f, models[0]}.OneModel())
	})
	if len(cached) > 0 {
		return slices.MinFunc(cached, byCachedOrder).Name
	}
	return models[0].Name
}

func (w chooser) isCached(f ggufname.File) bool { return w.present.lacks(ggufname.Parts(f.Name)) == "" }

// byCachedOrder decides among cached models if no choice is recorded. The first release recorded none, and chose in this order.
func byCachedOrder(a, b ggufname.File) int {
	order := []string{"Q8_0", "Q6_K", "Q5_K_M", "Q4_K_M", "Q4_0", "F16", "BF16"}
	return cmp.Or(ggufname.Rank(order, a.Type)-ggufname.Rank(order, b.Type), cmp.Compare(a.Type, b.Type), cmp.Compare(b.Size, a.Size))
}

// take chooses a GGUF file by its first part. A model brings its projector.
func (w chooser) take(files listing, first string) (choice, error) {
	picked := choice{files: ggufname.Parts(first), gguf: true, draft: slices.Contains(files.ggufs().Drafts().Names(), first)}
	if part := files.lacks(picked.files); part != "" {
		return choice{}, notFound("a part of the model is missing: " + part)
	}
	if all := files.ggufs(); !w.addOn && slices.Contains(all.Models().Names(), first) {
		projectors := all.Projectors(first)
		if projectors = append(projectors.Only(w.isCached), projectors...); len(projectors) > 0 {
			picked.projector = projectors[0].Name
		}
	}
	return picked, nil
}

// smallFiles are those that describe a safetensors checkpoint.
func smallFiles(files listing) []string {
	_, whole := files["model.safetensors"]
	return slices.DeleteFunc(slices.Sorted(maps.Keys(files)), func(name string) bool {
		if name == "model.safetensors.index.json" {
			return whole // transformers also prefers the whole file, so an index beside it may be stale.
		}
		if strings.Contains(name, "/") {
			return name != "1_Pooling/config.json" // sentence-transformers keeps an embedding model's pooling there
		}
		return path.Ext(name) != ".json" && path.Ext(name) != ".jinja" && name != "tokenizer.model"
	})
}

// tags lists what may follow the colon: each model's type, or its name if that has none.
func tags(models ggufname.Files) (tags []string) {
	for _, f := range models {
		tags = append(tags, cmp.Or(f.Type, f.Name))
	}
	slices.Sort(tags)
	return slices.Compact(tags)
}

// listNames joins names for a message, and shortens a long list.
func listNames(names []string) string {
	const most = 40
	if len(names) > most {
		return fmt.Sprintf("%s and %d more", strings.Join(names[:most], ", "), len(names)-most)
	}
	return strings.Join(names, ", ")
}
