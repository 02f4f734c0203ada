package abi

import (
	"cmp"
	"errors"
	"fmt"
	"path/filepath"
	"regexp"
	"runtime"
	"structs"

	"github.com/ebitengine/purego"
	"github.com/hybridgroup/yzma/pkg/llama"
	"github.com/hybridgroup/yzma/pkg/loader"
	"github.com/hybridgroup/yzma/pkg/mtmd"
)

// Tested names the oldest and the newest version that the tests run.
const Tested = "0.7.0 to 1.0.0"

// library is an open shared library. Its symbols include those of the libraries that it links.
type library struct {
	path   string
	handle uintptr
}

// base is libggml-base, which all the others must link.
var base library

// Load opens the libraries in dir. After an error, call nothing in them.
func Load(dir string) (err error) {
	files = list(dir)
	for _, path := range Files() {
		if err := CheckWhole(path); err != nil {
			return err
		}
	}
	var lib library
	for _, name := range []string{"ggml-base", "ggml", "llama"} {
		if lib, err = open(dir, name); err != nil {
			return err
		}
		if name == "ggml-base" {
			base = lib
		} else if err := lib.links(base, "ggml_init"); err != nil {
			return err
		}
	}
	if err = llama.Load(dir); err == nil {
		err = cmp.Or(checkStructs(lib), checkEnums())
	}
	if err != nil {
		return fmt.Errorf("%s does not fit this Tacho, which is tested with %s: %w", lib.describe(), Tested, err)
	}
	return nil
}

// Init starts the backends. Set the log's callback first.
func Init() error {
	err := llama.GGMLBackendLoadAllFromPath(llama.LibPath())
	if err == nil {
		err = checkBackends()
	}
	if err != nil {
		return err
	}
	// This must come last. With no backend loaded, it would load any that it finds in the system or the working directory.
	llama.BackendInit()
	return nil
}

func checkBackends() error {
	for _, path := range Files() {
		if handle, err := purego.Dlopen(path, purego.RTLD_LAZY|noLoad); err == nil {
			if err := (library{path, handle}).links(base, "ggml_init"); err != nil {
				return err
			}
		}
	}
	if llama.GGMLBackendDeviceByType(llama.GGMLBackendDeviceTypeCPU) == 0 {
		cause := cmp.Or(append(llama.GGMLBackendLoadErrors(llama.LibPath()), errors.New("no libggml-cpu there fits this machine"))...)
		return fmt.Errorf("it has no CPU backend (%w)", cause)
	}
	return nil
}

// noLoad is RTLD_NOLOAD, with which dlopen finds only a library that is open already.
var noLoad = map[string]int{"linux": 0x4, "darwin": 0x10}[runtime.GOOS]

// yzma binds the functions that 1.0.0 added for audio after all others, so an older libmtmd that stops it there reads images.
var audioFunction = regexp.MustCompile(`load "mtmd_\w*(capabilities|audio_stream|resampler|gen_audio)`)

// LoadMtmd opens libmtmd, and binds further functions of it by name.
func LoadMtmd(functions map[string]any) error {
	lib, err := open(llama.LibPath(), "mtmd")
	if err != nil {
		return err
	}
	text, err := open(llama.LibPath(), "llama")
	if err != nil {
		return err
	}
	if err := cmp.Or(lib.links(base, "ggml_init"), lib.links(text, "llama_version")); err != nil {
		return err
	}
	if err := mtmd.Load(llama.LibPath()); err != nil && !audioFunction.MatchString(err.Error()) {
		return err
	}
	return cmp.Or(checkMtmdParams(lib), lib.bind(functions))
}

// InitParams is ggml_init_params, for callers that bind ggml_init.
type InitParams struct {
	_       structs.HostLayout
	Bytes   int
	Memory  uintptr
	NoAlloc bool
}

// BindGGML points function variables at the functions of libggml-base with those names.
func BindGGML(functions map[string]any) error { return base.bind(functions) }

// open resolves every symbol at once. Otherwise one that is missing would end the process when it is first called.
func open(dir, name string) (lib library, err error) {
	lib.path = loader.GetLibraryFilename(dir, name)
	runtime.LockOSThread() // dlerror's message is thread-local.
	defer runtime.UnlockOSThread()
	lib.handle, err = purego.Dlopen(lib.path, purego.RTLD_NOW|purego.RTLD_LOCAL)
	return lib, err
}

// links fails if l resolves a symbol to a library other than to. That happens when to's soname belongs to another version.
func (l library) links(to library, symbol string) error {
	got, _ := purego.Dlsym(l.handle, symbol)
	if want, _ := purego.Dlsym(to.handle, symbol); got != want {
		return fmt.Errorf("%s does not use the %s beside it, so they come from different builds", filepath.Base(l.path), filepath.Base(to.path))
	}
	return nil
}

func (l library) bind(functions map[string]any) error {
	for name, function := range functions {
		address, err := purego.Dlsym(l.handle, name)
		if err != nil {
			return fmt.Errorf("%s has no function %s", filepath.Base(l.path), name)
		}
		purego.RegisterFunc(function, address)
	}
	return nil
}

// describe names libllama's version, where it tells one.
func (l library) describe() string {
	var version func() string
	if l.bind(map[string]any{"llama_version": &version}) != nil {
		return "this llama.cpp"
	}
	return "llama.cpp " + version()
}
