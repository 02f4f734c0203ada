//go:build linux

package abi_test

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"unsafe"

	"github.com/ebitengine/purego"
	"github.com/hybridgroup/yzma/pkg/llama"
	"github.com/hybridgroup/yzma/pkg/loader"
	"github.com/hybridgroup/yzma/pkg/mtmd"
	"github.com/stretchr/testify/require"

	"github.com/tacho/tacho/plugins/ggml/internal/abi"
	"github.com/tacho/tacho/plugins/ggml/internal/libs/libstest"
	"github.com/tacho/tacho/plugins/ggml/internal/testmodel"
)

func TestMain(m *testing.M) { libstest.Main(m) }

func realLibrary(name string) string { return loader.GetLibraryFilename(libstest.Runtime().Dir, name) }

// runtimeWith returns a folder like the real one, but for one library that is compiled from source, and linked to a
// real one. The real runtime is loaded again when the test ends.
func runtimeWith(t *testing.T, name, source, linked string) string {
	if _, err := exec.LookPath("cc"); err != nil {
		t.Skip("this needs a C compiler")
	}
	dir := t.TempDir()
	for _, other := range []string{"ggml-base", "ggml", "llama", "mtmd"} {
		if other != name {
			require.NoError(t, os.Symlink(realLibrary(other), loader.GetLibraryFilename(dir, other)))
		}
	}
	cc := exec.Command("cc", "-shared", "-fPIC", "-o", loader.GetLibraryFilename(dir, name),
		"-x", "c", "-", "-x", "none", "-Wl,--no-as-needed,-rpath,"+libstest.Runtime().Dir, realLibrary(linked))
	cc.Stdin = strings.NewReader("#define _GNU_SOURCE\n#include <dlfcn.h>\n#include <string.h>\n" + source)
	output, err := cc.CombinedOutput()
	require.NoError(t, err, "%s", output)
	t.Cleanup(func() { require.NoError(t, abi.Load(libstest.Runtime().Dir)) })
	return dir
}

// edited is the source of a function that returns the real one's struct as b, resized, after an edit in C.
func edited(function string, size uintptr, growth int, edit string) string {
	return fmt.Sprintf(`
typedef struct { char b[%[2]d]; } real_%[1]s;
typedef struct { char b[%[3]d]; } other_%[1]s;
other_%[1]s %[1]s(long x, long y) {
    union { real_%[1]s real; other_%[1]s other; } u;
    memset(&u, 0, sizeof u);
    u.real = ((real_%[1]s (*)(long, long))dlsym(RTLD_NEXT, "%[1]s"))(x, y);
    char *b = u.other.b;
    %[4]s;
    return u.other;
}`, function, size, int(size)+growth, edit)
}

func contextDefaults(growth int, edit string) string {
	return edited("llama_context_default_params", abi.ContextBytes(), growth, edit)
}

// inserted puts a field of 4 bytes at an offset, and moves what follows into the padding at another.
func inserted(at, padding int) string {
	return fmt.Sprintf("memmove(b + %d, b + %d, %d), memset(b + %[2]d, 0, 4)", at+4, at, padding-at)
}

func TestOtherLayoutsAreRefused(t *testing.T) {
	model := func(growth int, edit string) string {
		return edited("llama_model_default_params", unsafe.Sizeof(llama.ModelParams{}), growth, edit)
	}
	quantize := func(growth int, edit string) string {
		return edited("llama_model_quantize_default_params", unsafe.Sizeof(llama.ModelQuantizeParams{}), growth, edit)
	}
	batch := func(growth int, edit string) string {
		return edited("llama_batch_get_one", unsafe.Sizeof(llama.BatchData{}), growth, edit)
	}
	for name, c := range map[string]struct{ source, cause string }{
		"a longer context":            {contextDefaults(16, ""), "its llama_context_params has"},
		"a shorter context":           {contextDefaults(-16, ""), "its llama_context_params has"},
		"a new count in a context":    {contextDefaults(0, inserted(16, 84)), "llama_context_params is laid out differently, at RopeFreqBase"},
		"a new float in a context":    {contextDefaults(0, inserted(60, 84)), "llama_context_params is laid out differently, at YarnOrigCtx"},
		"a count less in a context":   {contextDefaults(0, "memmove(b + 16, b + 20, 64)"), "llama_context_params is laid out differently"},
		"a pointer less, a size more": {contextDefaults(0, "memmove(b + 96, b + 104, 24)"), "laid out differently, at CbEvalUserData"},
		"a longer model":              {model(8, ""), "its llama_model_params has 88 bytes in place of 80"},
		"a new enum in a model":       {model(0, inserted(24, 36)), "llama_model_params is laid out differently, at LazyMode"},
		"a longer quantizer":          {quantize(8, ""), "its llama_model_quantize_params has"},
		"a new flag in a quantizer":   {quantize(0, "memmove(b + 17, b + 16, 6)"), "quantize_params is laid out differently, at OnlyCopy"},
		"a longer batch":              {batch(8, ""), "its llama_batch has"},
		"a batch in another order":    {batch(0, "memmove(b + 16, b + 8, 8), memset(b + 8, 0, 8)"), "llama_batch is laid out differently"},
		"other numbers in an enum":    {`const char *llama_flash_attn_type_name(int type) { return "auto"; }`, `has "auto" in place of "disabled"`},
	} {
		t.Run(name, func(t *testing.T) {
			err := abi.Load(runtimeWith(t, "llama", c.source, "llama"))
			require.ErrorContains(t, err, c.cause)
			require.ErrorContains(t, err, "llama.cpp "+llama.Version()+" does not fit")
		})
	}
}

func TestOtherDefaultsAndVersionsLoad(t *testing.T) {
	source := `const char *llama_version(void) { return "7.1.0"; }` +
		contextDefaults(0, "*(int *)b = 8192, *(int *)(b + 52) = 1, *(float *)(b + 72) = 32")
	require.NoError(t, abi.Load(runtimeWith(t, "llama", source, "llama")))
	require.Equal(t, "7.1.0", llama.Version())
	require.EqualValues(t, 32, abi.ContextDefaultParams().YarnBetaFast)
	require.NotEmpty(t, testmodel.Logits(t, testmodel.Load(t, testmodel.Llama(t)), []llama.Token{3, 4}))
}

func TestTheLastFieldsOfAContextArrive(t *testing.T) {
	model, params := testmodel.Load(t, testmodel.Llama(t)), abi.ContextDefaultParams()
	require.Equal(t, [2]uint8{0, 1}, [2]uint8{params.Embeddings, params.Offload_kqv})
	params.NCtx, params.NSeqMax = 1024, 2
	for unified, cells := range []uint32{512, 1024} {
		params.KVUnified = uint8(unified)
		context, err := abi.InitFromModel(model, params)
		require.NoError(t, err)
		require.Equal(t, cells, llama.NCtxSeq(context))
		require.NoError(t, llama.Free(context))
	}

	// With a new flag among the others, the library takes kv_unified from the padding.
	source := fmt.Sprintf(`
typedef struct { char b[%d]; } params;
void *llama_init_from_model(void *model, params p) {
    memmove(p.b + sizeof p - 31, p.b + sizeof p - 30, 5);
    return ((void *(*)(void *, params))dlsym(RTLD_NEXT, "llama_init_from_model"))(model, p);
}`, abi.ContextBytes())
	require.NoError(t, abi.Load(runtimeWith(t, "llama", source, "llama")))
	_, err := abi.InitFromModel(model, params)
	require.ErrorIs(t, err, abi.ErrMisread)
}

func TestMissingFunctionsAreNamed(t *testing.T) {
	require.ErrorContains(t, abi.Load(runtimeWith(t, "llama", "", "ggml")), `could not load "llama_backend_init"`)

	const newer = "void ggml_newer_operation(void); void llama_newer(void) { ggml_newer_operation(); }"
	require.ErrorContains(t, abi.Load(runtimeWith(t, "llama", newer, "llama")), "undefined symbol: ggml_newer_operation")

	require.NoError(t, abi.Load(runtimeWith(t, "mtmd", "", "llama")))
	require.ErrorContains(t, abi.LoadMtmd(nil), `could not load "mtmd_default_marker"`)
}

func TestMixedBuildsAreRefused(t *testing.T) {
	const ownGGML = "void ggml_init(void) {}"
	require.ErrorContains(t, abi.Load(runtimeWith(t, "llama", ownGGML, "llama")), "libllama.so does not use the libggml-base.so beside it")

	require.NoError(t, abi.Load(runtimeWith(t, "mtmd", "void llama_version(void) {}", "mtmd")))
	require.ErrorContains(t, abi.LoadMtmd(nil), "libmtmd.so does not use the libllama.so beside it")

	dir := runtimeWith(t, "ggml-other", ownGGML, "ggml")
	require.NoError(t, abi.Load(dir))
	require.NoError(t, abi.Init(), "a backend that ggml has not loaded does no harm")
	_, err := purego.Dlopen(loader.GetLibraryFilename(dir, "ggml-other"), purego.RTLD_LAZY)
	require.NoError(t, err)
	require.ErrorContains(t, abi.Init(), "libggml-other.so does not use the libggml-base.so beside it")
}

func TestALibmtmdWithAnotherLayoutIsRefused(t *testing.T) {
	require.NoError(t, abi.LoadMtmd(nil))
	for cause, source := range map[string]string{
		"its mtmd_context_params has": edited("mtmd_context_params_default", unsafe.Sizeof(mtmd.ContextParamsType{}), 8, ""),
		"differently, at ImageMarker": edited("mtmd_context_params_default", unsafe.Sizeof(mtmd.ContextParamsType{}), 0, "memmove(b + 24, b + 32, 64)"),
	} {
		require.NoError(t, abi.Load(runtimeWith(t, "mtmd", source, "mtmd")))
		require.ErrorContains(t, abi.LoadMtmd(nil), cause)
	}
}

func TestAReplacedLibraryIsNoticed(t *testing.T) {
	dir := runtimeWith(t, "llama", "", "llama")
	require.NoError(t, abi.Load(dir))
	require.Contains(t, abi.Files(), filepath.Join(dir, "libllama.so"))
	require.NoError(t, abi.VerifyFiles())
	require.NoError(t, os.Rename(filepath.Join(runtimeWith(t, "llama", "int other;", "llama"), "libllama.so"), filepath.Join(dir, "libllama.so")))
	require.ErrorContains(t, abi.VerifyFiles(), "changed while the model was loading")
}
