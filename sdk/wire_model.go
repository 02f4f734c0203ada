package sdk

import (
	pb "github.com/tacho/tacho/sdk/internal/protov1"
	"github.com/tacho/tacho/sdk/internal/wire"
)

func fieldToWire(f Field) *pb.Field {
	return &pb.Field{
		Name: f.Name, Type: pb.Field_Type(f.Type), Doc: f.Doc, Choices: f.Choices, List: f.List,
		Min: wire.Optional[float64](f.Min.Get()), Max: wire.Optional[float64](f.Max.Get()),
	}
}

func draftFromWire(d *pb.Draft) Draft {
	return Draft{NGram: d.GetNgram(), NoNGram: d.GetNoNgram(), MTP: d.GetMtp(), NoMTP: d.GetNoMtp(), Source: sourceFromWire(d.GetSource())}
}

func sourceFromWire(s *pb.Source) Source {
	return Source{Path: s.GetPath(), Type: s.GetType(), Revision: s.GetRevision()}
}

func specFromWire(m *pb.ModelSpec) ModelSpec {
	return ModelSpec{
		Source:  sourceFromWire(m.GetSource()),
		Draft:   draftFromWire(m.GetDraft()),
		Context: int(m.GetContext()), Parallel: int(m.GetParallel()), KVTokens: int(m.GetKvTokens()), MaxKVTokens: int(m.GetMaxKvTokens()),
		Devices: m.GetDevices(), Options: valuesFromWire(m.GetOptions()), Cache: cacheFromWire(m.GetCache()),
	}
}

func cacheFromWire(c *pb.Cache) Cache {
	if c == nil {
		return Cache{}
	}
	return Cache{RAM: optFromWire[int64](c.RamBytes), Disk: c.GetDiskBytes(), Dir: c.GetDir()}
}

func infoToWire(i Info) *pb.Info {
	v := i.Vocab
	return &pb.Info{
		Context: int64(i.Context), Parallel: int64(i.Parallel), Files: i.Files, SharedCache: i.SharedCache, Weights: weightsToWire(i.Weights),
		Device: i.Device, ChatTemplate: i.ChatTemplate, Abilities: abilitiesToWire(i.Abilities), Adapters: i.Adapters,
		RamBytes: wire.Optional[int64](i.RAM.Get()), VramBytes: wire.Optional[int64](i.VRAM.Get()), Bandwidth: wire.Optional[int64](i.Bandwidth.Get()),
		Vocab: &pb.Vocab{Size: int64(v.Size), Control: v.Control, Bos: v.BOS, Eos: v.EOS, AddBos: v.AddBOS, Infill: infillTokensToWire(v.Infill)},
	}
}

func infillTokensToWire(t InfillTokens) *pb.InfillTokens {
	return &pb.InfillTokens{Prefix: t.Prefix, Suffix: t.Suffix, Middle: t.Middle, Repo: t.Repo, File: t.File, SuffixFirst: t.SuffixFirst}
}

func statsToWire(s Stats) *pb.StatsResponse {
	return &pb.StatsResponse{
		KvUsed: int64(s.KVUsed), KvCapacity: int64(s.KVCapacity), CacheRamBytes: s.CacheRAM,
		RamBytes: wire.Optional[int64](s.RAM.Get()), VramBytes: wire.Optional[int64](s.VRAM.Get()),
		VramFreeBytes: wire.Optional[int64](s.VRAMFree.Get()), VramTotalBytes: wire.Optional[int64](s.VRAMTotal.Get()),
	}
}

func abilitiesToWire(a Abilities) *pb.Abilities {
	return &pb.Abilities{
		Chat: a.Chat, Constraints: a.Constraints, CallConstraints: a.CallConstraints, Images: a.Images,
		TokenPrompts: a.TokenPrompts, Logprobs: a.Logprobs, LogitBias: a.LogitBias, IgnoreEos: a.IgnoreEOS, Draft: a.Draft,
		Tokenizer: a.Tokenizer, Scorer: a.Scorer, Stats: a.Stats, Embedder: a.Embedder, Reranker: a.Reranker,
		CacheLimiter: a.CacheLimiter, FairShare: a.FairShare, Infill: a.Infill,
	}
}

func weightsToWire(w Weights) *pb.Weights {
	return &pb.Weights{Format: w.Format, Architecture: w.Architecture, Type: w.Type, Parameters: w.Parameters, Bytes: w.Bytes, Hidden: int64(w.Hidden)}
}
