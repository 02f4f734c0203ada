package abi

import (
	"fmt"
	"sync"

	"github.com/hybridgroup/yzma/pkg/llama"
)

// Hidden holds libllama's functions for reading a model's hidden states. Call [BindHidden] first.
var Hidden struct {
	// KeepLast makes a context keep its final hidden states, for every token or only for those with logits.
	KeepLast func(c llama.Context, show, onlyOutputs bool)
	// Last returns the final hidden state of a token in the latest batch, or nil. AllLast returns the start of all of them.
	Last    func(c llama.Context, index int32) *float32
	AllLast func(c llama.Context) *float32
	// KeepLayer makes a context keep every token's input to a layer, and Layer returns the start of those.
	KeepLayer func(c llama.Context, layer uint32, show bool)
	Layer     func(c llama.Context, layer uint32) *float32
	// UseHead picks the MTP block that a context computes.
	UseHead func(c llama.Context, index int32)
}

// BindHidden fills in [Hidden]. It fails if the library lacks one of the functions.
var BindHidden = sync.OnceValue(func() error {
	lib, err := open(llama.LibPath(), "llama")
	if err != nil {
		return err
	}
	for _, f := range []struct {
		name, arguments string
		function        any
	}{
		{"llama_set_embeddings_nextn", "bb", &Hidden.KeepLast},
		{"llama_get_embeddings_nextn_ith", "i", &Hidden.Last},
		{"llama_get_embeddings_nextn", "", &Hidden.AllLast},
		{"llama_set_embeddings_layer_inp", "jb", &Hidden.KeepLayer},
		{"llama_get_embeddings_layer_inp", "j", &Hidden.Layer},
		{"llama_set_nextn_layer_offset", "i", &Hidden.UseHead},
	} {
		// 0.7.0 has them under C++ names, which spell out the arguments.
		mangled := fmt.Sprintf("_Z%d%sP13llama_context%s", len(f.name), f.name, f.arguments)
		if err := lib.bind(map[string]any{f.name: f.function}); err != nil && lib.bind(map[string]any{mangled: f.function}) != nil {
			return err
		}
	}
	return nil
})
