//go:build !linux

package native

func allowedCPUs() []int { return nil }

func spareCPUSeconds() (float64, bool) { return 0, false }
