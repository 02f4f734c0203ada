package launch

import (
	"google.golang.org/protobuf/types/known/structpb"

	"github.com/tacho/tacho/sdk"
	pb "github.com/tacho/tacho/sdk/internal/protov1"
	"github.com/tacho/tacho/sdk/internal/wire"
)

func fieldFromWire(f *pb.Field) sdk.Field {
	return sdk.Field{
		Name: f.GetName(), Type: sdk.FieldType(f.GetType()), Doc: f.GetDoc(), Choices: f.GetChoices(), List: f.GetList(),
		Min: optFromWire[float64](f.Min), Max: optFromWire[float64](f.Max),
	}
}

func draftToWire(d sdk.Draft) *pb.Draft {
	return &pb.Draft{Ngram: d.NGram, NoNgram: d.NoNGram, Mtp: d.MTP, NoMtp: d.NoMTP, Source: sourceToWire(d.Source)}
}

func sourceToWire(s sdk.Source) *pb.Source {
	return &pb.Source{Path: s.Path, Type: s.Type, Revision: s.Revision}
}

func specToWire(m sdk.ModelSpec) (*pb.ModelSpec, error) {
	options, err := structpb.NewStruct(m.Options)
	return &pb.ModelSpec{
		Source: sourceToWire(m.Source), Draft: draftToWire(m.Draft),
		Context: int64(m.Context), Parallel: int64(m.Parallel), KvTokens: int64(m.KVTokens), MaxKvTokens: int64(m.MaxKVTokens),
		Devices: m.Devices, Options: options,
		Cache: &pb.Cache{RamBytes: wire.Optional[int64](m.Cache.RAM.Get()), DiskBytes: m.Cache.Disk, Dir: m.Cache.Dir},
	}, err
}

func infoFromWire(i *pb.Info) sdk.Info {
	if i == nil {
		return sdk.Info{}
	}
	v := i.GetVocab()
	return sdk.Info{
		Context: int(i.GetContext()), Parallel: int(i.GetParallel()), Files: i.GetFiles(),
		Device: i.GetDevice(), ChatTemplate: i.GetChatTemplate(), SharedCache: i.GetSharedCache(), Weights: weightsFromWire(i.GetWeights()),
		Abilities: abilitiesFromWire(i.GetAbilities()), Adapters: i.GetAdapters(),
		RAM: optFromWire[int64](i.RamBytes), VRAM: optFromWire[int64](i.VramBytes), Bandwidth: optFromWire[int64](i.Bandwidth),
		Vocab: sdk.Vocab{
			Size: int(v.GetSize()), Control: v.GetControl(), BOS: v.GetBos(), EOS: v.GetEos(), AddBOS: v.GetAddBos(),
			Infill: infillTokensFromWire(v.GetInfill()),
		},
	}
}

func infillTokensFromWire(t *pb.InfillTokens) sdk.InfillTokens {
	return sdk.InfillTokens{
		Prefix: t.GetPrefix(), Suffix: t.GetSuffix(), Middle: t.GetMiddle(), Repo: t.GetRepo(), File: t.GetFile(), SuffixFirst: t.GetSuffixFirst(),
	}
}

func statsFromWire(s *pb.StatsResponse) sdk.Stats {
	if s == nil {
		return sdk.Stats{}
	}
	return sdk.Stats{
		KVUsed: int(s.GetKvUsed()), KVCapacity: int(s.GetKvCapacity()), CacheRAM: s.GetCacheRamBytes(),
		RAM: optFromWire[int64](s.RamBytes), VRAM: optFromWire[int64](s.VramBytes),
		VRAMFree: optFromWire[int64](s.VramFreeBytes), VRAMTotal: optFromWire[int64](s.VramTotalBytes),
	}
}

func abilitiesFromWire(a *pb.Abilities) sdk.Abilities {
	return sdk.Abilities{
		Chat: a.GetChat(), Constraints: a.GetConstraints(), CallConstraints: a.GetCallConstraints(), Images: a.GetImages(),
		TokenPrompts: a.GetTokenPrompts(), Logprobs: a.GetLogprobs(), LogitBias: a.GetLogitBias(),
		IgnoreEOS: a.GetIgnoreEos(), Draft: a.GetDraft(), Tokenizer: a.GetTokenizer(), Scorer: a.GetScorer(),
		Stats: a.GetStats(), Embedder: a.GetEmbedder(), Reranker: a.GetReranker(), CacheLimiter: a.GetCacheLimiter(),
		FairShare: a.GetFairShare(), Infill: a.GetInfill(),
	}
}

func weightsFromWire(w *pb.Weights) sdk.Weights {
	return sdk.Weights{
		Format: w.GetFormat(), Architecture: w.GetArchitecture(), Type: w.GetType(), Parameters: w.GetParameters(), Bytes: w.GetBytes(), Hidden: int(w.GetHidden()),
	}
}
