//go:build !amd64

package sample

func skip(_ []float32, from int, _ float32) int { return from }
