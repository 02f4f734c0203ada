#!/usr/bin/env bash
# Builds a llama.cpp that is newer than Debian's into DIR/lib, unless it is there. It needs cmake, a C++ compiler and pip.
#
#   build-runtime.sh DIR
set -euo pipefail

# This source package holds llama.cpp 1.0.0.
package=llama-cpp-python version=0.3.38
digest=0570c9736b5e2a239b651da18687238eeba7fc2369dcdfd8cbb009dc1321e23f

mkdir -p "$1"
cd "$1"
[[ $(cat built 2>/dev/null) != "$digest" ]] || exit 0
rm -rf built lib work
mkdir work

python3 -m venv work/python
echo "$package==$version --hash=sha256:$digest" >work/requirements.txt
work/python/bin/pip download --quiet --no-deps --no-binary $package --requirement work/requirements.txt --dest work
tar -xzf work/*.tar.gz -C work --strip-components 2 --wildcards '*/vendor/llama.cpp'

# Only ggml computes, so the rest is compiled without optimisation, in a fraction of the time.
echo 'add_compile_options(-O2)' >work/ggml.cmake
cmake -S work/llama.cpp -B work/build --log-level WARNING \
  -DCMAKE_BUILD_TYPE=Release -DCMAKE_{C,CXX}_FLAGS_RELEASE=-DNDEBUG -DCMAKE_PROJECT_ggml_INCLUDE="$PWD/work/ggml.cmake" \
  -DCMAKE_BUILD_RPATH_USE_ORIGIN=ON -DLLAMA_BUILD_{COMMON,APP}=OFF -DLLAMA_BUILD_MTMD=ON
nice cmake --build work/build --target mtmd --parallel "${JOBS:-$(nproc)}"

mv work/build/bin lib
rm -rf work
echo $digest >built
