package pool

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestWhichDevicesShareAGPU(t *testing.T) {
	for pair, shared := range map[string]bool{
		"vulkan:0 vulkan:0": true, "vulkan:1 cuda:0": true, "rocm:0 vulkan:1": true, "sycl:0 sycl:0": true,
		"vulkan:0 vulkan:1": false, "cuda:0 rocm:0": false, "vulkan:0 cpu": false,
	} {
		names := strings.Fields(pair)
		require.Equal(t, shared, (&modelState{devices: names[:1]}).sharesGPU(&modelState{devices: names[1:]}), pair)
	}
}
