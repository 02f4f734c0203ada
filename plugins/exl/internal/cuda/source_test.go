package cuda

import (
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tacho/tacho/plugins/exl/internal/cuda/cudatest"
	"github.com/tacho/tacho/plugins/exl/internal/exl3"
	"github.com/tacho/tacho/plugins/internal/model"
)

func TestThePTXIsOfTheseSources(t *testing.T) {
	hash := sha256.New()
	for _, pattern := range []string{"*.cu", "*.cuh", "*.h"} {
		paths, err := filepath.Glob(filepath.Join(cudatest.Source(t, "kernels"), pattern))
		require.NoError(t, err)
		for _, path := range paths {
			source, err := os.ReadFile(path)
			require.NoError(t, err)
			hash.Write(source)
		}
	}
	firstLine, _, _ := strings.Cut(ptx, "\n")
	require.Contains(t, firstLine, fmt.Sprintf("%x", hash.Sum(nil)), "run make generate")
}

func TestParametersMirrorTheHeader(t *testing.T) {
	var claims []string
	for name, value := range map[string]int{
		"blockSize": blockSize, "stripOutputs": stripOutputs, "unitInputs": unitInputs, "plainRate": plainRate, "mxfp4Rate": mxfp4Rate,
		"fusedWarps": fusedWarps, "fusedRows": fusedRows, "fusedBlocksPerProcessor": fusedBlocksPerProcessor,
		"gemmRows": gemmRows, "taskWarps": taskWarps, "pageTokens": pageTokens, "tileQueries": tileQueries,
		"groupThreads": groupThreads, "widestHead": model.MaxHeadSize, "widestSlice": widestSlice, "maxDraftTokens": maxDraftTokens, "laneKeys": laneKeys,
		"topCount": topCount, "topChunk": topChunk, "topThreads": topThreads,
		"mul1Codebook": int(exl3.Mul1), "geluActivation": int(model.GELUTanh), "clampedActivation": int(model.ClampedSwiGLU),
	} {
		claims = append(claims, fmt.Sprintf("%s == %d", name, value))
	}
	for _, value := range []any{
		product{}, group{}, products{}, expansion{}, finishing{}, residual{}, norming{}, choice{}, routes{}, gating{}, routing{}, dispatch{}, mixing{},
		token{}, tile{}, attention{}, span{}, recurrence{}, selection{},
	} {
		mirror := reflect.TypeOf(value)
		name := strings.ToUpper(mirror.Name()[:1]) + mirror.Name()[1:]
		claims = append(claims, fmt.Sprintf("sizeof(%s) == %d", name, mirror.Size()))
		for field := range mirror.Fields() {
			claims = append(claims,
				fmt.Sprintf("offsetof(%s, %s) == %d", name, field.Name, field.Offset),
				fmt.Sprintf("sizeof(%s::%s) == %d", name, field.Name, field.Type.Size()),
				fmt.Sprintf("std::is_floating_point_v<decltype(%s::%s)> == %t", name, field.Name, field.Type.Kind() == reflect.Float32))
		}
	}
	cudatest.RequireInCPP(t, fmt.Sprintf("struct float2;\n#include %q", cudatest.Source(t, "kernels/parameters.h")), claims)
}
