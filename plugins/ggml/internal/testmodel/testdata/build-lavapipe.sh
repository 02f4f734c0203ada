#!/bin/sh
# Builds lavapipe.c and its manifest into OUT, which VK_DRIVER_FILES can then name.
# Usage: build-lavapipe.sh OUT
set -eu
mkdir -p "$1"
# Linking to Mesa's library fails here, by its name, on a machine that lacks it.
cc -shared -fPIC -o "$1/lavapipe.so" "$(dirname "$0")/lavapipe.c" -lvulkan_lvp
echo '{"file_format_version": "1.0.0", "ICD": {"api_version": "1.3.0", "library_path": "./lavapipe.so"}}' >"$1/lavapipe.json"
