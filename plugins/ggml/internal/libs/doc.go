// Package libs finds or installs llama.cpp's libraries, called the runtime, and loads them. Start at [Find]. GPU.choose
// is the pure function that picks a build for the machine, from the table in builds.go.
//
// A downloaded build that fails to load stays on the disk, and every load tries it again. So it is fetched only once,
// and is used as soon as the system is fixed. An installed CUDA build is checked against its own CUDA version, and not
// against that of the next download.
//
// Debian's build needs its own glibc, so the engine must be started again under its loader. See [Runtime.Relaunch].
package libs
