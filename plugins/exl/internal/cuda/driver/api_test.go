package driver

import (
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tacho/tacho/plugins/exl/internal/cuda/cudatest"
)

// signature lets C++ tell the sizes of a function's parameters, and of what they point to.
const signature = `
#include <string_view>
#include <tuple>
#define QUOTE(name) std::string_view(#name)
#define EXPANDED(name) QUOTE(name)
template <class... A> std::tuple<A...> parameters(CUresult (*)(A...));
template <auto f, int i> using Parameter = std::tuple_element_t<i, decltype(parameters(f))>;
`

// headers lists the CUDA headers of the toolkits that kernels/build.sh installs, and the machine's own.
func headers(t *testing.T) []string {
	found, _ := filepath.Glob(cudatest.Source(t, "../../../../.cache/tools/cuda-*/targets/*/include/cuda.h"))
	if _, err := os.Stat("/usr/local/cuda/include/cuda.h"); err == nil {
		found = append(found, "/usr/local/cuda/include/cuda.h")
	}
	if len(found) == 0 {
		t.Skip("there is no cuda.h; make generate installs it")
	}
	return found
}

func TestTheBindingAgreesWithNVIDIAsHeader(t *testing.T) {
	var claims []string
	claim := func(format string, args ...any) { claims = append(claims, fmt.Sprintf(format, args...)) }
	for name, value := range map[string]int{
		"CUDA_SUCCESS": int(success), "CUDA_ERROR_OUT_OF_MEMORY": int(outOfMemory), "sizeof(CUresult)": int(reflect.TypeFor[result]().Size()),
		"CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT":     attributeProcessors,
		"CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR": attributeMajor,
		"CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR": attributeMinor,
		"CU_STREAM_NON_BLOCKING":                       streamNonBlocking,
		"CU_STREAM_CAPTURE_MODE_THREAD_LOCAL":          captureThreadLocal,

		"CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION": launchOverlapping,
	} {
		claim("%s == %d", name, value)
	}
	for name, mirror := range map[string]reflect.Type{
		"CUlaunchConfig": reflect.TypeFor[launchConfig](), "CUlaunchAttribute": reflect.TypeFor[launchAttribute](),
	} {
		claim("sizeof(%s) == %d", name, mirror.Size())
		for field := range mirror.Fields() {
			claim("offsetof(%s, %s) == %d", name, field.Name, field.Offset)
		}
	}
	for field := range reflect.TypeOf(api).Fields() {
		symbol := "cu" + field.Name
		// The header maps a plain name to its current version. An older one has other parameters.
		claim("EXPANDED(%s) == %q", strings.TrimSuffix(symbol, "_v2"), symbol)
		claim("std::tuple_size_v<decltype(parameters(%s))> == %d", symbol, field.Type.NumIn())
		for i := range field.Type.NumIn() {
			ours, theirs := field.Type.In(i), fmt.Sprintf("Parameter<%s, %d>", symbol, i)
			claim("sizeof(%s) == %d", theirs, ours.Size())
			claim("std::is_same_v<%s, CUdeviceptr> >= %t", theirs, ours == reflect.TypeFor[Pointer]())
			claim("std::is_pointer_v<%s> == %t", theirs, ours.Kind() == reflect.Pointer || ours.Kind() == reflect.UnsafePointer || ours.Kind() == reflect.Uintptr)
			if ours.Kind() == reflect.Pointer {
				claim("sizeof(std::remove_pointer_t<%s>) == %d", theirs, ours.Elem().Size())
			}
		}
	}
	for _, header := range headers(t) {
		t.Log(header)
		cudatest.RequireInCPP(t, fmt.Sprintf("#include %q%s", header, signature), claims)
	}
}

// The emulator's numbers for errors are NVIDIA's too.
func TestTheEmulatorAgreesWithNVIDIAsHeader(t *testing.T) {
	source, err := os.ReadFile(cudatest.Source(t, "emulator/context.h"))
	require.NoError(t, err)
	var claims []string
	for _, match := range regexp.MustCompile(`(\w+) = ([1-9]\d*),`).FindAllStringSubmatch(string(source), -1) {
		name := strings.Replace(match[1], "capture", "streamCapture", 1)
		name = strings.ToUpper(regexp.MustCompile(`[A-Z]+`).ReplaceAllString(name, "_$0"))
		claims = append(claims, "CUDA_ERROR_"+name+" == "+match[2])
	}
	require.NotEmpty(t, claims)
	cudatest.RequireInCPP(t, fmt.Sprintf("#include %q", headers(t)[0]), claims)
}
