package sdk

import (
	"google.golang.org/protobuf/types/known/structpb"

	pb "github.com/tacho/tacho/sdk/proto/v1"
)

func fieldToWire(f Field) *pb.Field {
	return &pb.Field{
		Name: f.Name, Type: pb.Field_Type(f.Type), Doc: f.Doc, Choices: f.Choices,
		Min: optToWire[float64](f.Min), Max: optToWire[float64](f.Max),
	}
}

func fieldFromWire(f *pb.Field) Field {
	return Field{
		Name: f.GetName(), Type: FieldType(f.GetType()), Doc: f.GetDoc(), Choices: f.GetChoices(),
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
	}, err
}

func specFromWire(m *pb.ModelSpec) ModelSpec {
	return ModelSpec{
		Source:  sourceFromWire(m.GetSource()),
		Draft:   Draft{NGram: m.GetDraft().GetNgram(), Source: sourceFromWire(m.GetDraft().GetSource())},
		Context: int(m.GetContext()), Parallel: int(m.GetParallel()), KVTokens: int(m.GetKvTokens()),
		Devices: m.GetDevices(), Options: valuesFromWire(m.GetOptions()),
	}
}

func infoToWire(i Info) *pb.Info {
	v, a := i.Vocab, i.Abilities
	return &pb.Info{
		Context: int64(i.Context), Parallel: int64(i.Parallel), Files: i.Files,
		Device: i.Device, ChatTemplate: i.ChatTemplate,
		Vocab: &pb.Vocab{Size: int64(v.Size), Control: v.Control, Bos: v.BOS, Eos: v.EOS, AddBos: v.AddBOS},
		Abilities: &pb.Abilities{
			TokenPrompts: a.TokenPrompts, Logprobs: a.Logprobs, LogitBias: a.LogitBias, IgnoreEos: a.IgnoreEOS,
			Tokenizer: a.Tokenizer, Stats: a.Stats, Draft: a.Draft, Scorer: a.Scorer,
		},
	}
}

func infoFromWire(i *pb.Info) Info {
	v, a := i.GetVocab(), i.GetAbilities()
	return Info{
		Context: int(i.GetContext()), Parallel: int(i.GetParallel()), Files: i.GetFiles(),
		Device: i.GetDevice(), ChatTemplate: i.GetChatTemplate(),
		Vocab: Vocab{
			Size: int(v.GetSize()), Control: v.GetControl(), BOS: v.GetBos(), EOS: v.GetEos(), AddBOS: v.GetAddBos(),
		},
		Abilities: Abilities{
			TokenPrompts: a.GetTokenPrompts(), Logprobs: a.GetLogprobs(), LogitBias: a.GetLogitBias(),
			IgnoreEOS: a.GetIgnoreEos(), Tokenizer: a.GetTokenizer(), Stats: a.GetStats(), Draft: a.GetDraft(),
			Scorer: a.GetScorer(),
		},
	}
}
