//go:build !amd64

package viterbi

func fastest() stepper { return stepPortably }
