package sdk

import (
	"google.golang.org/protobuf/types/known/structpb"

	pb "github.com/tacho/tacho/sdk/proto/v1"
)

func fieldToWire(f Field) *pb.Field {
	return &pb.Field{
		Name: f.Name, Type: pb.Field_Type(f.Type), Doc: f.Doc, Choices: f.Choices, List: f.List,
		Min: optToWire[float64](f.Min), Max: optToWire[float64](f.Max),
	}
}

func fieldFromWire(f *pb.Field) Field {
	return Field{
		Name: f.GetName(), Type: FieldType(f.GetType()), Doc: f.GetDoc(), Choices: f.GetChoices(), List: f.GetList(),
		Min: optFromWire[float64](f.Min), Max: optFromWire[float64](f.Max),
	}
}

func sourceToWire(s Source) *pb.Source {
	return &pb.Source{Path: s.Path, Type: s.Type, Revision: s.Revision}
}

func sourceFromWire(s *pb.Source) Source {
	return Source{Path: s.GetPath(), Type: s.GetType(), Revision: s.GetRevision()}
}

func specToWire(m ModelSpec) (*pb.ModelSpec, error) {
	options, err := structpb.NewStruct(m.Options)
	return &pb.ModelSpec{
		Source: sourceToWire(m.Source), Draft: &pb.Draft{Ngram: m.Draft.NGram, Source: sourceToWire(m.Draft.Source)},
		Context: int64(m.Context), Parallel: int64(m.Parallel), KvTokens: int64(m.KVTokens),
		Devices: m.Devices, Options: options,
		Cache: &pb.Cache{Ram: optToWire[int64](m.Cache.RAM), Disk: m.Cache.Disk, Dir: m.Cache.Dir},
	}, err
}

func specFromWire(m *pb.ModelSpec) ModelSpec {
	return ModelSpec{
		Source:  sourceFromWire(m.GetSource()),
		Draft:   Draft{NGram: m.GetDraft().GetNgram(), Source: sourceFromWire(m.GetDraft().GetSource())},
		Context: int(m.GetContext()), Parallel: int(m.GetParallel()), KVTokens: int(m.GetKvTokens()),
		Devices: m.GetDevices(), Options: valuesFromWire(m.GetOptions()), Cache: cacheFromWire(m.GetCache()),
	}
}

func cacheFromWire(c *pb.Cache) Cache {
	if c == nil {
		return Cache{}
	}
	return Cache{RAM: optFromWire[int64](c.Ram), Disk: c.GetDisk(), Dir: c.GetDir()}
}

func infoToWire(i Info) *pb.Info {
	v := i.Vocab
	return &pb.Info{
		Context: int64(i.Context), Parallel: int64(i.Parallel), Files: i.Files,
		Device: i.Device, ChatTemplate: i.ChatTemplate, Abilities: abilitiesToWire(i.Abilities), Adapters: i.Adapters,
		RamBytes: optToWire[int64](i.RAM), VramBytes: optToWire[int64](i.VRAM),
		Vocab: &pb.Vocab{Size: int64(v.Size), Control: v.Control, Bos: v.BOS, Eos: v.EOS, AddBos: v.AddBOS},
	}
}

func infoFromWire(i *pb.Info) Info {
	if i == nil {
		return Info{}
	}
	v := i.GetVocab()
	return Info{
		Context: int(i.GetContext()), Parallel: int(i.GetParallel()), Files: i.GetFiles(),
		Device: i.GetDevice(), ChatTemplate: i.GetChatTemplate(),
		Abilities: abilitiesFromWire(i.GetAbilities()), Adapters: i.GetAdapters(),
		RAM: optFromWire[int64](i.RamBytes), VRAM: optFromWire[int64](i.VramBytes),
		Vocab: Vocab{
			Size: int(v.GetSize()), Control: v.GetControl(), BOS: v.GetBos(), EOS: v.GetEos(), AddBOS: v.GetAddBos(),
		},
	}
}

func statsToWire(s Stats) *pb.StatsResponse {
	return &pb.StatsResponse{
		KvUsed: int64(s.KVUsed), KvCapacity: int64(s.KVCapacity),
		RamBytes: optToWire[int64](s.RAM), VramBytes: optToWire[int64](s.VRAM),
		VramFreeBytes: optToWire[int64](s.VRAMFree), VramTotalBytes: optToWire[int64](s.VRAMTotal),
	}
}

func statsFromWire(s *pb.StatsResponse) Stats {
	if s == nil {
		return Stats{}
	}
	return Stats{
		KVUsed: int(s.GetKvUsed()), KVCapacity: int(s.GetKvCapacity()),
		RAM: optFromWire[int64](s.RamBytes), VRAM: optFromWire[int64](s.VramBytes),
		VRAMFree: optFromWire[int64](s.VramFreeBytes), VRAMTotal: optFromWire[int64](s.VramTotalBytes),
	}
}

func abilitiesToWire(a Abilities) *pb.Abilities {
	return &pb.Abilities{
		Chat: a.Chat, Constraints: a.Constraints, Images: a.Images,
		TokenPrompts: a.TokenPrompts, Logprobs: a.Logprobs, LogitBias: a.LogitBias, IgnoreEos: a.IgnoreEOS, Draft: a.Draft,
		Tokenizer: a.Tokenizer, Scorer: a.Scorer, Stats: a.Stats, Embedder: a.Embedder, Reranker: a.Reranker,
	}
}

func abilitiesFromWire(a *pb.Abilities) Abilities {
	return Abilities{
		Chat: a.GetChat(), Constraints: a.GetConstraints(), Images: a.GetImages(),
		TokenPrompts: a.GetTokenPrompts(), Logprobs: a.GetLogprobs(), LogitBias: a.GetLogitBias(),
		IgnoreEOS: a.GetIgnoreEos(), Draft: a.GetDraft(), Tokenizer: a.GetTokenizer(), Scorer: a.GetScorer(),
		Stats: a.GetStats(), Embedder: a.GetEmbedder(), Reranker: a.GetReranker(),
	}
}
