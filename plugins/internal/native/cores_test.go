package native

import (
	"fmt"
	"runtime"
	"testing"
	"testing/fstest"

	"github.com/stretchr/testify/require"
)

func TestSiblingsAreOneCore(t *testing.T) {
	topology := fstest.MapFS{}
	for cpu, siblings := range []string{"0,2", "1,3", "0,2", "1,3"} {
		topology[fmt.Sprintf("cpu%d/topology/thread_siblings_list", cpu)] = &fstest.MapFile{Data: []byte(siblings)}
	}
	require.Equal(t, 2, physicalCores(topology, []int{0, 1, 2, 3}))
	require.Equal(t, 1, physicalCores(topology, []int{0, 2}))
	require.Equal(t, 3, physicalCores(fstest.MapFS{}, []int{0, 1, 2}))
	require.Equal(t, runtime.NumCPU(), physicalCores(topology, nil))
}

func TestLastLevelCachesCountOnce(t *testing.T) {
	topology := fstest.MapFS{}
	for cpu, sharers := range []string{"0-1\n", "0-1\n", "2\n"} {
		for index, size := range []string{"48K\n", "32768K\n"} {
			folder := fmt.Sprintf("cpu%d/cache/index%d/", cpu, index)
			topology[folder+"size"], topology[folder+"shared_cpu_list"] = &fstest.MapFile{Data: []byte(size)}, &fstest.MapFile{Data: []byte(sharers)}
		}
	}
	require.EqualValues(t, 64<<20, lastLevelCache(topology, []int{0, 1, 2}))
	require.EqualValues(t, 32<<20, lastLevelCache(topology, []int{0, 1}))
	require.Zero(t, lastLevelCache(topology, []int{3}))
}
