// Package native holds what the engines that compute in their own process, ggml and exl, share around the scheduler.
// Start at [NewBackend], which makes an [sdk.Backend] of a [sched.Model]. [Sizes] has the default sizes, [FreeRAM] and
// [WithMemory] the memory figures, and [Threads] the thread count.
//
// A model must come from one version of its files. [Loader] verifies them before and after a load, and an engine that
// maps its weights checks a [Watch] around each step.
//
// A lost device ends the process, since it works again only in a new one. [Abort] first gives the cause to every
// request. ggml's abort callback calls it too.
package native
