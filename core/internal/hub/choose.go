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

func (ch chooser) choose(files listing) (choice, error) {
	switch {
	case ggufname.Is(ch.File):
		return ch.chooseNamed(files)
	case ch.addOn:
		return ch.chooseAddOn(files)
	case ch.orDrafts:
		if name, err := ch.loneDraft(files); err != nil {
			return choice{}, err
		} else if name != "" {
			return ch.take(files, name)
		}
	}
	return ch.chooseAmong(files, files.ggufs().Models())
}

// isConclusive reports whether a choice among the cached files holds without the repository's full listing. It does not
// if the name suggests a side file, such as a draft, because only the sizes of the other models would tell.
func (ch chooser) isConclusive(cached choice) bool {
	if !cached.gguf {
		return false
	}
	name := cached.files[0]
	if ggufname.Is(ch.File) || ch.earlier != "" {
		return name == ggufname.Parts(ch.File)[0] || name == ch.earlier
	}
	return !ch.addOn && (ch.Type == "" || ch.Type == ggufname.Type(name)) && !ggufname.MayBeSide(name)
}

// folder is the one that the source names, with a final slash, or "".
func (ch chooser) folder() string {
	dir, _ := path.Split(ch.File)
	return dir
}

func (ch chooser) inFolder(f ggufname.File) bool { return strings.HasPrefix(f.Name, ch.folder()) }

// chooseNamed takes any file, a side file included. Its folder may be left out, and its case may differ.
func (ch chooser) chooseNamed(files listing) (choice, error) {
	all, first := files.ggufs(), ggufname.Parts(ch.File)[0]
	isLike := func(f ggufname.File) bool {
		return strings.EqualFold(f.Name, first) || strings.EqualFold(path.Base(f.Name), first)
	}
	found := all.Only(func(f ggufname.File) bool { return f.Name == first })
	if len(found) == 0 {
		found = all.Only(isLike)
	}
	switch {
	case len(found) == 1:
		return ch.take(files, found[0].Name)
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
func (ch chooser) chooseAmong(files listing, models ggufname.Files) (choice, error) {
	models = models.Only(ch.inFolder)
	_, hasConfig := files["config.json"]
	converts := ch.File == "" && files.hasAtTop(".safetensors") && (hasConfig || ch.addOn || len(models) == 0)
	if tagged := models.Tagged(ch.Type); len(tagged) > 0 && (ch.Type != "" || !converts) {
		return ch.take(files, ch.preferred(tagged))
	}
	all, small, cut := files.ggufs(), smallFiles(files), files.inPieces().Only(ch.inFolder).Tagged(ch.Type)
	switch {
	case converts && len(small) > 0:
	case len(cut) > 0:
		return choice{}, mustBeJoined(cut[0].Name)
	case len(models) > 0:
		return choice{}, notFound(fmt.Sprintf("there is no GGUF of type %s, only %s", ch.Type, listNames(tags(models))))
	case ch.File != "":
		return choice{}, notFound("no GGUF model is in that folder, and safetensors are read only at the top of a repository")
	case len(all) > 0:
		return choice{}, notFound(fmt.Sprintf("the repository holds no model, only side files such as drafts and projectors: %s. To take one, name it as %s:FILE",
			listNames(all.Names()), ch.Repo))
	case len(small) == 0:
		return choice{}, notFound("the repository holds neither a GGUF model nor a config.json")
	}
	return choice{files: small}, nil
}

// preferred picks the file that the source resolved to before or, if that was renamed, one of the same type. Failing
// that, it prefers a cached file.
func (ch chooser) preferred(models ggufname.Files) string {
	if ch.earlier != "" {
		if slices.Contains(models.Names(), ch.earlier) {
			return ch.earlier
		}
		if same := models.Tagged(ggufname.Type(ch.earlier)); len(same) > 0 {
			return same[0].Name
		}
	}
	// A cached file of a different model, such as a small one that was used as a draft, does not count. The exception
	// is the file that Tacho's first release would have chosen, unless a record ties that file to a source.
	former := slices.MinFunc(models, byCachedOrder)
	cached := models.Only(func(f ggufname.File) bool {
		return ch.isCached(f) && (f == former && !slices.Contains(ch.recorded, f.Name) || ggufname.Files{f, models[0]}.OneModel())
	})
	if len(cached) > 0 {
		return slices.MinFunc(cached, byCachedOrder).Name
	}
	return models[0].Name
}

func (ch chooser) isCached(f ggufname.File) bool {
	return ch.present.lacks(ggufname.Parts(f.Name)) == ""
}

// byCachedOrder decides among cached models if no choice is recorded. The first release recorded none, and chose in this order.
func byCachedOrder(a, b ggufname.File) int {
	order := []string{"Q8_0", "Q6_K", "Q5_K_M", "Q4_K_M", "Q4_0", "F16", "BF16"}
	return cmp.Or(ggufname.Rank(order, a.Type)-ggufname.Rank(order, b.Type), cmp.Compare(a.Type, b.Type), cmp.Compare(b.Size, a.Size))
}

// take chooses a GGUF file by its first part. A model brings its projector.
func (ch chooser) take(files listing, first string) (choice, error) {
	picked := choice{files: ggufname.Parts(first), gguf: true, draft: slices.Contains(files.ggufs().Drafts().Names(), first)}
	if part := files.lacks(picked.files); part != "" {
		return choice{}, notFound("a part of the model is missing: " + part)
	}
	if all := files.ggufs(); !ch.addOn && slices.Contains(all.Models().Names(), first) {
		projectors := all.Projectors(first)
		if projectors = append(projectors.Only(ch.isCached), projectors...); len(projectors) > 0 {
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
